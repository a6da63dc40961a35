"""OpenAI's graders, computed here from their JSON definitions."""
