"""Evaluators of an agent: what it made of a request, and how it used its tools."""
