"""Deletes, restores and erases that go on in the background, as jobs."""
