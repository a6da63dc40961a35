import json

import pytest

from gradewell import RowError
from gradewell._data.conversation import text_of, turns_of


def user(content, **extra):
    return {"role": "user", "content": content, **extra}


def bot(content, **extra):
    return {"role": "assistant", "content": content, **extra}


def pairs(conversation):
    return [(turn.query, turn.response) for turn in turns_of(conversation)]


def test_an_opening_greeting_is_only_history():
    first, second = turns_of([bot("Hello."), user("Q1"), bot("A1"), user("Q2"), bot("A2")])
    assert (first.query, first.response, first.history) == ("Q1", "A1", "Assistant: Hello.")
    assert second.history == "Assistant: Hello.\n\nUser: Q1\n\nAssistant: A1"


def test_runs_of_messages_and_a_last_unanswered_one():
    messages = [user("Q1"), user("Q2"), bot("A1"), bot("A2"), user("Q3")]
    assert pairs(messages) == [("Q1\n\nQ2", "A1"), ("Q1\n\nQ2", "A2")]


def test_a_tool_call_is_not_a_reply():
    call, result = bot(None, tool_calls=[{"id": "1"}]), {"role": "tool", "content": "7"}
    assert pairs([user("Q"), call, result, bot("A")]) == [("Q", "A")]


def test_every_context_that_applies_is_joined():
    messages = [user("Q", context="asked"), bot("A", context=["one", "two"])]
    (turn,) = turns_of({"messages": messages, "context": "all"})
    assert turn.context == "all\n\nasked\n\none\n\ntwo"


def test_a_conversation_may_be_json_in_a_cell():
    assert pairs(json.dumps({"messages": [user("Q"), bot("A")]})) == [("Q", "A")]


@pytest.mark.parametrize(
    ("conversation", "message"),
    [
        ("{", "not valid JSON"),
        ({"turns": []}, "must look like"),
        (["Hello"], "must look like"),
        ([bot("Hello.")], "no assistant reply"),
    ],
)
def test_a_malformed_conversation_says_what_is_wrong(conversation, message):
    with pytest.raises(RowError, match=message):
        turns_of(conversation)


def test_content_parts_become_text():
    parts = [{"type": "text", "text": "Look:"}, {"type": "image_url", "image_url": {"url": "x"}}]
    assert text_of(parts) == "Look:\n\n[an image]"
