"""The HTTP server: the OpenAI Evals API, and our own JSON API."""
