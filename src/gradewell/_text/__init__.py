"""Tokenizers and text metrics, as pure functions."""
