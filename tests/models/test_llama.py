"""Against a real server, which .ci/llama.sh starts. The model is far too small to judge well."""

import os

import pytest

from gradewell._core.errors import RowError
from gradewell._models.scope import CallScope
from tests.models.asking import ask

URL = os.environ.get("GRADEWELL_TEST_JUDGE_URL")
CONFIG = {"base_url": URL, "model": "smol"}

pytestmark = pytest.mark.skipif(not URL, reason="GRADEWELL_TEST_JUDGE_URL is not set")


def test_a_schema_gets_a_readable_verdict_in_one_call():
    scope = CallScope()
    assert ask(CONFIG, "Rate from 1 to 5: The sky is blue.", scope) in (1, 2, 3, 4, 5)
    assert scope.usage.calls == 1
    assert scope.usage.prompt_tokens > 10
    assert scope.usage.completion_tokens > 0


def test_a_prompt_longer_than_the_context_is_an_overflow():
    with pytest.raises(RowError) as raised:
        ask(CONFIG, "one two three four five " * 2000)
    assert raised.value.kind == "context_overflow"
    assert "context" in raised.value.raw
