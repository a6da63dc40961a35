import os

import pytest

from gradewell.models import call


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch, tmp_path):
    """No key, address, proxy or gradewell.toml of the developer's reaches these tests."""
    for name in list(os.environ):
        is_ours = name.startswith(("OPENAI_", "AZURE_", "OLLAMA_", "GRADEWELL_"))
        if is_ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _short_backoff(monkeypatch):
    monkeypatch.setattr(call, "backoff", lambda failures: 0.001)
