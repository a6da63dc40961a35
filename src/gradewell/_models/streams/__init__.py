"""Replies that arrive in pieces: from a generator, or as server-sent events."""
