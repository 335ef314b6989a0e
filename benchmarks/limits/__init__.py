"""The heaviest inputs that public mode allows."""
