"""Turning a stored run into numbers and files."""
