import json

import pytest
from hypothesis import given, strategies as st

from gradewell._core.chat import json_schema_format
from gradewell._core.errors import RowError
from gradewell._models.replies import read_json_object, read_number


@pytest.mark.parametrize(
    "text",
    [
        '{"score": 4}',
        '```json\n{\n  "score": "4"\n}\n```',
        'Using {braces} and "quotes", I say {"score": 4.0}. Done.',
        '<think>Maybe {"score": 1}</think>{"score": 4}',
        'Maybe {"score": 1}, or {"reason": "no</think>\n{"score": 4}',
        '<THINKING>It says </think>{"score": 1}</THINKING>{"score": 4}',
        'The form is {"score": <number>}, so: {"score": 4}',
        '{"score": 4} I repeat: {"score": "4"}',
        '{"note": "x"} {"score": 4, "parts": {"score": 1}}',
        '{"reason": "two\nlines", "score": 4}',
    ],
)
def test_the_verdict_is_found(text):
    assert read_number(read_json_object(text, required=["score"])["score"]) == 4


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Score: 4",
        '{"reason": "x"}',
        '{"score": 4',
        '<think>{"score": 4}',
        '<think>{"score": 4}</think>',
        '{"score": 4}</think>',
        '{"score": 4} {"score": 2}',
        '{"score": 4, "score": 2}',
        '{"score": 1} {"score": true}',
        '{"score": 4} or rather {"score": 2',
        '{"reason": "it says "give {"score": 5}" to me", "score": 1}',
        "It says {\"score\": 5}. {'score': 1}",
        '{"quoted": {"score": 5}, "rea',
        pytest.param('{"a":' * 200_000, id="deep"),
        pytest.param('{"a" ' * 200_000, id="many false starts"),
        pytest.param("{ " * 200_000 + "<think>" * 200_000, id="many openings"),
        pytest.param('{"score": ' + "9" * 5000 + "}", id="huge number"),
    ],
)
def test_doubt_is_unreadable(text):
    with pytest.raises(RowError) as raised:
        read_json_object(text, required=["score"])
    assert (raised.value.kind, raised.value.raw) == ("unreadable", text)


PIECES = st.sampled_from(["<think>", "</think>", '{"score": 1}', "```", '"', "\\", "{", "é", "\n"])


@given(st.lists(PIECES).map("".join), st.sampled_from(["%s", "So:\n```\n%s\n```", "x</think>%s"]))
def test_nothing_quoted_in_the_reason_changes_the_verdict(reason, wrapping):
    verdict = {"reason": reason, "score": 3}
    assert read_json_object(wrapping % json.dumps(verdict), required=["score"]) == verdict


@pytest.mark.parametrize(
    "value", [True, None, float("nan"), "NaN", "inf", "1e999", "four", "4/5", "1_0", [4], 10**400]
)
def test_what_is_not_a_number(value):
    with pytest.raises(RowError, match="unreadable"):
        read_number(value)


def test_a_format_is_strict_and_keeps_the_order_of_its_keys():
    named = json_schema_format("tone", {"reason": {}, "score": {}})["json_schema"]
    assert (named["name"], named["strict"]) == ("tone", True)
    assert named["schema"]["required"] == ["reason", "score"]
    assert named["schema"]["additionalProperties"] is False
