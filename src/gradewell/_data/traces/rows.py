"""A trace as a row, and a session's rows as one conversation."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from gradewell._core.values import Fields, as_text
from gradewell._data.tools import ToolCall
from gradewell._data.traces import losses
from gradewell._data.traces.losses import TRACE_ERROR
from gradewell._data.traces.span import Span
from gradewell._data.traces.tree import Tree
from gradewell._data.traces.turn import TracedTurn, turn_in
from gradewell._data.transcripts import Entry, Said, openai_chat
from gradewell._data.transcripts.message import Message

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A row that cannot be scored has these too, so that a run can be planned and say why it failed.
_CONTENT = ("query", "response", "context", "retrieved_ids", "tool_definitions")
_AMOUNTS = ("input_tokens", "output_tokens")


def row_of(spans: Iterable[Span]) -> Fields | None:
    """The row of one trace's spans, in any order. None if it shows no turn, nor a failed one.

    One that cannot be scored has no response, and `trace_error` says why.
    """
    tree = Tree(spans)
    turn = turn_in(tree)
    problem = losses.app_error(tree, turn)
    if not turn and not (problem and tree.steps):
        return None
    content: Fields = {}
    if turn:
        if not (lost := losses.loss_in_query(tree, turn)):
            content = _asked(turn)
        if not (problem := problem or lost or losses.loss_in_answer(tree, turn)):
            content |= _answered(turn)
    root, began = tree.root, _EPOCH + timedelta(microseconds=tree.root.start_ns // 1000)
    about = {
        "time": began.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "service": (turn.answering.span if turn else root).service,
        "model": turn and turn.answering.model,
        "session_id": tree.session_id,
        "latency_seconds": max(root.end_ns - root.start_ns, 0) / 1e9 if tree.has_root else None,
        **{name: tree.tokens(name) for name in _AMOUNTS},
        TRACE_ERROR: problem,
    }
    blanks = dict.fromkeys(_CONTENT if problem else _CONTENT[:2])
    return {"id": root.trace_id} | blanks | content | _known(about)


def traced_history(row: Fields) -> list[Fields] | None:
    """What came before a trace's query. In other data, that column may mean anything."""
    history = row.get("history")
    is_traced = isinstance(history, list) and "service" in row and len(str(row.get("id"))) == 32
    return history if is_traced else None


def _known(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _asked(turn: TracedTurn) -> Fields:
    history = [each for message in turn.history for each in openai_chat.write(message)]
    query = turn.query
    is_text = query is None or all(isinstance(part, str) for part in query.parts)
    asked = query and (query.text if is_text else openai_chat.write(query))
    return _known({"query": asked, "history": history or None})


def _answered(turn: TracedTurn) -> Fields:
    """A response with no tool calls is its text. Passages count only if all of them have text."""
    has_calls = any(isinstance(entry, ToolCall) for entry in turn.entries)
    words = [entry.text for entry in turn.entries if isinstance(entry, Said)]
    found: Fields = {"response": list(_steps(turn.entries)) if has_calls else "".join(words[-1:])}
    if turn.retrievals:
        ids, texts = ([each[at] for each in turn.documents] for at in (0, 1))
        found |= {} if None in texts else {"context": texts}
        found |= {} if None in ids else {"retrieved_ids": list(map(as_text, ids))}
    return found | _known({"tool_definitions": turn.tools or None})


def _steps(entries: list[Entry]) -> Iterator[Fields]:
    for number, entry in enumerate(entries):
        if isinstance(entry, Said):
            yield {"role": "assistant", "content": entry.text}
            continue
        entry.id = entry.id or f"call_{number}"
        yield from openai_chat.write(Message("assistant", [entry]))
        if result := entry.result:
            returned = {"role": "tool", "tool_call_id": entry.id, "content": as_text(result.value)}
            yield returned | ({"is_error": True} if result.is_error else {})


def conversation_of(rows: Iterable[Fields]) -> Fields:
    """One session's rows, in any order, as one row. A turn that cannot be scored spoils it."""
    turns = sorted(rows, key=lambda row: (row["time"], row["id"]))
    first = turns[0]
    problem = next((row[TRACE_ERROR] for row in turns if TRACE_ERROR in row), None)
    about = {name: first.get(name) for name in ("time", "service", "model", "session_id")}
    for name in ("latency_seconds", *_AMOUNTS):
        amounts = [row[name] for row in turns if name in row]
        about[name] = sum(amounts) if len(amounts) == len(turns) else None
    return {
        "id": first.get("session_id", first["id"]),
        "conversation": None if problem else _conversation(turns),
        **_known(about | {"trace_ids": [row["id"] for row in turns], TRACE_ERROR: problem}),
    }


def _conversation(turns: list[Fields]) -> Fields:
    """Of the first turn's history only the instructions: its replies lie outside the window."""
    history = turns[0].get("history", ())
    messages = [each for each in history if each["role"] in ("system", "developer")]
    for row in turns:
        messages += _as_messages(row["query"], "user")
        *steps, last = _as_messages(row["response"], "assistant")
        messages += [*steps, last | _known({"context": row.get("context")})]
    tools = {as_text(each): each for row in turns for each in row.get("tool_definitions", ())}
    return _known({"messages": messages, "tools": list(tools.values()) or None})


def _as_messages(value: list[Fields] | str | None, role: str) -> list[Fields]:
    return value if isinstance(value, list) else [{"role": role, "content": value or ""}]
