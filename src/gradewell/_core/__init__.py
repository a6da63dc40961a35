"""The types and small mechanisms that every other package shares."""
