"""Many writers, killed at random, and an audit of what they leave. Run it with `python -m benchmarks.soak`."""
