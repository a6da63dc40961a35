"""Calling chat models."""
