"""Limits on calls: how fast they may be sent, how large they are, and what they may cost."""
