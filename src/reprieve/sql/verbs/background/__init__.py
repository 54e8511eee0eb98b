"""The verbs as jobs: what the call records, and what each batch does."""
