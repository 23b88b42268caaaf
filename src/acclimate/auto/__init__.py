"""Training candidates, choosing among them without target labels, and saying how far to trust the result."""
