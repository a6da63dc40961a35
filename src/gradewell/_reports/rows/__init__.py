"""What is shown of one row."""
