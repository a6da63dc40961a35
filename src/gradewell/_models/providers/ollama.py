"""Ollama."""

import re

from gradewell._core.settings import ConnectionOptions
from gradewell._models.providers.base import env
from gradewell._models.providers.openai import OpenAI

_PORT = 11434


class Ollama(OpenAI):
    title = "Ollama"
    prefix = "ollama"
    key_variables = ()

    def named(self, model: str, base_url: str | None) -> ConnectionOptions:
        host = env("OLLAMA_HOST") or "127.0.0.1"
        return ConnectionOptions(model=model, base_url=base_url or _base_url(host))


def _base_url(host: str) -> str:
    """OLLAMA_HOST is a URL, or a host with or without a port."""
    if "://" in host:
        return host
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:{_PORT}"
