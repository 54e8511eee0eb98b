"""Timings. They are not tests."""
