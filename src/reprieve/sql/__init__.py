"""The verbs on SQL databases."""
