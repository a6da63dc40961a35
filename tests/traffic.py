"""Traces of a chat app, put straight into a store."""

import json
import time
from unittest import mock

from gradewell._data.traces.span import Span


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def chat(number, answer="At nine.", *, service="bot", at=None, session=None, parent=None):
    """The one span of trace `number`, which asks "Question NUMBER?". No answer is no content."""
    attributes = {"gen_ai.operation.name": "chat"}
    if answer:
        attributes["gen_ai.input.messages"] = said("user", f"Question {number}?")
        attributes["gen_ai.output.messages"] = said("assistant", answer)
    if session:
        attributes["gen_ai.conversation.id"] = session
    start = int((at or time.time() - 1) * 1e9) + number * 1000
    return Span(
        trace_id=f"{number + 1:032x}",
        span_id="a" * 16,
        parent_id=parent,
        name="chat",
        start_ns=start,
        end_ns=start + 10**6,
        attributes=attributes,
        service=service,
    )


def receive(store, at, *spans):
    with mock.patch("gradewell._store.traces.time", mock.Mock(time=lambda: at)):
        store.traces.add(spans)


def asked_in(store, run):
    """The numbers of the questions in a run's rows."""
    rows = store.datasets.rows(run.dataset_key)
    return [int(json.dumps(row).split("Question ")[1].partition("?")[0]) for row in rows]
