"""Every verb through every interface, beside hand-written SQL and the peers."""
