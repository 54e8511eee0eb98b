"""The erasure log, which outlives a backup's return, and its replay."""
