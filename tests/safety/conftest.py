import pytest

from gradewell.testing import ScriptedJudge
from tests.safety.scripts import as_spelled


@pytest.fixture
def judge():
    with ScriptedJudge(as_spelled) as server:
        yield server
