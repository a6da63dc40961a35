"""Making data to evaluate."""
