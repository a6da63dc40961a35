"""Prompt flows and Prompty files, run without promptflow."""
