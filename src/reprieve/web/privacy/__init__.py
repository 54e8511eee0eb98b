"""What a privacy request needs besides an erase: exports, legal holds on rows, and events."""
