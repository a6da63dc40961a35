import json

import pytest

from gradewell import RowError
from gradewell._data.conversation import Turn, agent_turns_of, text_of, turns_of


def user(content, **extra):
    return {"role": "user", "content": content, **extra}


def bot(content, **extra):
    return {"role": "assistant", "content": content, **extra}


def pairs(conversation):
    return [(turn.text("query"), turn.text("response")) for turn in turns_of(conversation)]


def test_an_opening_greeting_is_only_history():
    first, second = turns_of([bot("Hello."), user("Q1"), bot("A1"), user("Q2"), bot("A2")])
    assert first.shown(first.values) == {
        "query": "Q1",
        "response": "A1",
        "history": "Assistant: Hello.",
    }
    assert second.text("history") == "Assistant: Hello.\n\nUser: Q1\n\nAssistant: A1"


def test_runs_of_messages_and_a_last_unanswered_one():
    messages = [user("Q1"), user("Q2"), bot("A1"), bot("A2"), user("Q3")]
    assert pairs(messages) == [("Q1\n\nQ2", "A1"), ("Q1\n\nQ2", "A2")]


def test_a_tool_call_is_not_a_reply():
    call, result = bot(None, tool_calls=[{"id": "1"}]), {"role": "tool", "content": "7"}
    assert pairs([user("Q"), call, result, bot("A")]) == [("Q", "A")]


def test_a_turn_holds_all_that_was_done_whether_it_is_a_row_or_in_a_conversation():
    call = {"id": "1", "function": {"name": "add", "arguments": '{"to": 6}'}}
    steps = [bot("Let me see.", tool_calls=[call]), {"role": "tool", "content": "7"}, bot("A")]
    before = [user("Q0"), bot("A0"), user("Q")]
    row = Turn({"query": before, "response": steps})
    assert row.given.text == "User: Q0\n\nAssistant: A0\n\nUser: Q"
    assert row.done.json_lines().splitlines() == [
        '{"assistant": "Let me see."}',
        '{"tool": "add", "arguments": {"to": 6}, "result": "7"}',
        '{"assistant": "A"}',
    ]
    messages = [*before, *steps, user("Thanks.")]
    for _, turn in (turns_of(messages), agent_turns_of(messages, answered=True)):
        assert (turn.given, turn.done) == (row.given, row.done)


def test_every_context_that_applies_is_joined():
    messages = [user("Q", context="asked"), bot("A", context=["one", "two"])]
    (turn,) = turns_of({"messages": messages, "context": "all"})
    assert turn.text("context") == "all\n\nasked\n\none\n\ntwo"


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
