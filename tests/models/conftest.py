import pytest

from gradewell._models import call


@pytest.fixture
def _short_backoff(monkeypatch):
    monkeypatch.setattr(call, "backoff", lambda failures: 0.001)
