import pytest

from gradewell._models import retries


@pytest.fixture
def _short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "backoff", lambda failures: 0.001)
