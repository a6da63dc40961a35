import pytest

from gradewell._models import retries
from tests.models.vendors import MOCKS


@pytest.fixture
def _short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "backoff", lambda failures: 0.001)


@pytest.fixture(params=MOCKS, ids=lambda mock: mock.type)
def vendor(request, monkeypatch, _short_backoff):
    """Each vendor's mock in turn, with the vendor's own variables pointing at it."""
    with request.param() as mock:
        mock.set_variables(monkeypatch)
        yield mock
