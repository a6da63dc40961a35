"""Runs held against a baseline, row by row."""
