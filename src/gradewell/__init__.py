"""Evaluate generative AI applications, with any model and no cloud account."""
