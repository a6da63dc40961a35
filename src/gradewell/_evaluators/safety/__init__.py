"""Harm, attacks, protected material and strict groundedness."""
