"""Traces as rows. The real instrumentations are in tests/server/test_instrumentations.py."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from msgspec.structs import replace

from gradewell import RelevanceEvaluator, TaskAdherenceEvaluator, evaluate
from gradewell._core.errors import GradewellWarning, InputError
from gradewell._data.dataset import load_dataset
from gradewell._data.readers.files import source_of
from gradewell._data.traces.rows import conversation_of, row_of
from gradewell._data.traces.span import Event, Span
from gradewell._data.transcripts import transcript_in

KIND = "openinference.span.kind"


def span(number, attributes=(), parent=1, trace=1, **more):
    """Span 1 is the root and lasts 100 s. Any other starts at the second of its number."""
    start, end = more.pop("times", (0, 100) if number == 1 else (number, number + 1))
    return Span(
        trace_id=f"{trace:032x}",
        span_id=f"{number:016x}",
        parent_id=None if number == 1 else f"{parent:016x}",
        start_ns=start * 10**9,
        end_ns=end * 10**9,
        attributes=dict(attributes),
        service="shop",
        **more,
    )


def said(role, *parts):
    parts = [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]
    return {"role": role, "parts": parts}


def chat(asked, *answer):
    asked = [said("user", asked)] if isinstance(asked, str) else asked
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps([said("assistant", *answer)]),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
    }


def llm(question, answer):
    return {
        KIND: "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": question,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
        "llm.token_count.prompt": 10,
    }


def documents(kind, *texts):
    prefix = "retrieval.documents" if kind == "RETRIEVER" else "reranker.output_documents"
    found = {KIND: kind}
    for at, text in enumerate(texts):
        found |= {f"{prefix}.{at}.document.content": text, f"{prefix}.{at}.document.id": text[0]}
    return found


def steps(row):
    entries = transcript_in(row["response"], "response").entries
    return [getattr(each, "text", None) or each.shown for each in entries]


ROOT = span(1, {"http.request.method": "POST"})
CALL = {"type": "tool_call", "id": "c", "name": "find", "arguments": {"order": 7}}
RESULT = {"type": "tool_call_response", "id": "c", "response": "sent"}
FOUND = {"tool": "find", "arguments": {"order": 7}, "result": "sent"}
TOOL = {KIND: "TOOL", "tool.name": "find", "input.value": '{"order": 7}', "output.value": "sent"}
RAG = [
    span(1, {KIND: "CHAIN", "input.value": '{"question": "Refunds?"}', "output.value": "In May."}),
    span(2, chat("Rewrite: Refunds?", "refund policy")),
    span(3, documents("RETRIEVER", "Cats purr.", "Refunds come in May.")),
    span(4, documents("RERANKER", "Refunds come in May.")),
    span(5, llm("Use: Refunds come in May. Question: Refunds?", "In May.")),
    span(6, chat("Is this polite? In May.", "It is polite enough.")),
]
LOOP = [
    ROOT,
    span(2, chat("Where?", CALL)),
    span(3, TOOL),
    span(4, chat([said("user", "Where?"), said("assistant", CALL), said("tool", RESULT)], "Sent.")),
]
OLD_OPENLLMETRY = {
    "llm.request.type": "chat",
    "gen_ai.request.model": "m",
    "gen_ai.prompt.0.role": "user",
    "gen_ai.prompt.0.content": "Where?",
    "gen_ai.prompt.1.role": "assistant",
    "gen_ai.prompt.1.tool_calls.0.id": "c",
    "gen_ai.prompt.1.tool_calls.0.name": "find",
    "gen_ai.prompt.1.tool_calls.0.arguments": '{"order": 7}',
    "gen_ai.prompt.2.role": "tool",
    "gen_ai.prompt.2.tool_call_id": "c",
    "gen_ai.prompt.2.content": "sent",
    "gen_ai.completion.0.role": "assistant",
    "gen_ai.completion.0.content": "Sent.",
    "llm.request.functions.0.name": "find",
    "llm.request.functions.0.parameters": '{"type": "object"}',
    "gen_ai.usage.prompt_tokens": 30,
}


@given(st.permutations([*RAG, RAG[4]]))
def test_a_rag_trace_in_any_order_has_the_users_question_and_the_answer_that_went_out(spans):
    assert row_of(spans) == {
        "id": f"{1:032x}",
        "query": "Refunds?",
        "response": "In May.",
        "context": ["Refunds come in May."],
        "retrieved_ids": ["R"],
        "time": "1970-01-01T00:00:00.000Z",
        "service": "shop",
        "latency_seconds": 100,
        "input_tokens": 30,
        "output_tokens": 4,
    }


@pytest.mark.parametrize(
    "spans",
    [
        LOOP,
        [*LOOP[:3], span(4, chat([said("tool", RESULT)], "Sent."))],  # the provider keeps history
        [*LOOP[:3], span(4, chat("Where?", "Sent."))],  # a handoff
        [ROOT, span(3, TOOL), span(4, chat("Where?", "Sent."))],  # the app's own call
        [*LOOP, span(9, chat("Sum up", "sent"), parent=3, times=(3, 4))],  # a tool asks a model
        [*LOOP, span(9, TOOL, times=(3, 4), scope="other")],
        [ROOT, span(2, OLD_OPENLLMETRY)],
    ],
)
def test_each_step_is_there_once(spans):
    row = row_of(spans)
    assert (row["query"], steps(row)) == ("Where?", [FOUND, "Sent."])


def test_a_tool_that_failed_is_marked():
    row = row_of([*LOOP[:2], replace(LOOP[2], status=2), LOOP[3]])
    assert steps(row)[0] == {"tool": "find", "arguments": {"order": 7}, "error": "sent"}


def test_older_openllmetry_gives_its_workflow_documents_tools_and_session():
    workflow = {
        "traceloop.span.kind": "workflow",
        "traceloop.entity.name": "answer",
        "traceloop.entity.input": '{"args": ["Where is it?"], "kwargs": {}}',
        "traceloop.entity.output": '"Sent."',
        "traceloop.association.properties.session_id": 5,
    }
    found = Event("db.query.result", 0, {"db.query.result.id": 3, "db.query.result.document": "A"})
    row = row_of([span(1, workflow), span(2, events=[found]), span(3, OLD_OPENLLMETRY)])
    assert (row["query"], steps(row)) == ("Where is it?", [FOUND, "Sent."])
    assert (row["context"], row["retrieved_ids"], row["session_id"]) == (["A"], ["3"], "5")
    assert row["tool_definitions"] == [{"name": "find", "parameters": {"type": "object"}}]
    assert row["input_tokens"] == 30


@pytest.mark.parametrize(
    "events",
    [
        {
            "gen_ai.content.prompt": {"gen_ai.prompt": '[{"role": "user", "content": "Hi"}]'},
            "gen_ai.content.completion": {"gen_ai.completion": "Hello"},
        },
        {
            "gen_ai.user.message": {"gen_ai.event.content": '{"content": "Hi"}'},
            "gen_ai.choice": {"gen_ai.event.content": '{"message": {"content": "Hello"}}'},
        },
    ],
)
def test_messages_in_span_events(events):
    events = [Event(name, 0, attributes) for name, attributes in events.items()]
    row = row_of([span(1, {"gen_ai.request.model": "m"}, events=events)])
    assert (row["query"], row["response"]) == ("Hi", "Hello")


@pytest.mark.parametrize(
    ("others", "tokens"),
    [
        ([span(3, llm("Hi", "Hello"), parent=2, times=(2, 3), scope="other")], 10),
        ([span(3, llm("Hi", "Hello"), times=(2, 3), scope="other")], 10),
        ([span(3, chat("Hi", "Hello"), times=(2, 3))], 20),  # two calls at once
        ([span(3, chat("Is this safe? Hello", "safe"))], 20),
        ([span(3, {KIND: "GUARDRAIL"}), span(4, chat("Check", "All is well"), parent=3)], 20),
        ([span(3, {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 5})], 10),
    ],
)
def test_tokens_count_once_and_a_guard_is_no_answer(others, tokens):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": tokens}
    row = row_of([span(1, agent), span(2, chat("Hi", "Hello")), *others])
    assert (row["query"], row["response"], row["input_tokens"]) == ("Hi", "Hello", tokens)


CUT_JSON = json.dumps({"messages": [{"content": "word " * 40}]})[:77]
FILTERED = OLD_OPENLLMETRY | {"gen_ai.completion.0.finish_reason": "content_filter"}


@pytest.mark.parametrize(
    ("spans", "cure"),
    [
        ([span(1, {"gen_ai.operation.name": "chat"})], "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ([span(1, llm("Hi", "__REDACTED__"))], "OPENINFERENCE_HIDE_"),
        ([span(1, llm("Hi", "Hello"), dropped_attributes=3)], "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        ([*RAG[:3], replace(RAG[3], dropped_attributes=1), RAG[4]], "ATTRIBUTE_COUNT_LIMIT"),
        ([span(1, chat("Hi", "") | {"gen_ai.output.messages": '[{"role": "as'})], "LENGTH_LIMIT"),
        ([span(1, llm("Hi", "a" * 77) | {"input.value": CUT_JSON})], "LENGTH_LIMIT"),
        ([span(1, llm("Hi", "a" * 256))], "LENGTH_LIMIT"),
        ([span(1, {"gen_ai.prompt.70.role": "user"}, dropped_attributes=9)], "COUNT_LIMIT"),
        (RAG[1:2], "root span has not arrived"),
        (LOOP[1:], "root span has not arrived"),
        ([ROOT, span(2, chat("Hi"), status=2, status_message="429")], "the app failed: 429"),
        ([span(1, status=2, status_message="no index"), RAG[2]], "the app failed: no index"),
        ([span(1, FILTERED)], "the app failed: a content filter"),
    ],
)
def test_a_trace_that_is_not_whole_has_no_response_and_names_the_cure(spans, cure):
    row = row_of(spans)
    assert row["response"] is None
    assert cure in row["trace_error"]


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, llm("Hi", "Hello") | {"input.value": CUT_JSON})],  # only a copy is cut
        [ROOT, span(2, chat("Hi"), status=2), span(3, chat("Hi", "Hello"))],  # a retry
        [span(2, times=(0, 9)), span(3, chat("Hi", "Hello"), parent=2)],  # a caller sends none
    ],
)
def test_a_loss_that_leaves_the_turn_whole_is_no_error(spans):
    row = row_of(spans)
    assert (row["query"], row["response"], row.get("trace_error")) == ("Hi", "Hello", None)


def test_an_empty_answer_is_one():
    assert row_of([span(1, chat("Hi", ""))])["response"] == ""


def test_documents_without_text_give_ids_and_no_context():
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"id": "d"}]}
    row = row_of([ROOT, span(2, found), span(3, chat("Hi", "Hello"))])
    assert (row["retrieved_ids"], row.get("context")) == (["d"], None)


KEYS = sorted({key for each in (*RAG, *LOOP) for key in each.attributes} | {*OLD_OPENLLMETRY})
NAMES = st.sampled_from(["role", "parts", "type", "content", "text", "user", "tool_calls", "id"])
VALUES = st.recursive(
    st.none() | st.integers(0, 3) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)


@given(
    st.sampled_from([RAG, LOOP, [ROOT, span(2, OLD_OPENLLMETRY)]]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
    st.permutations(range(1, 7)),
)
def test_odd_values_and_parents_never_raise_nor_make_the_order_matter(spans, odd, parents):
    spans = [
        replace(each, attributes=each.attributes | odd, parent_id=f"{parent:016x}")
        for each, parent in zip(spans, parents, strict=False)
    ]
    row = row_of(spans)
    assert json.dumps(row) == json.dumps(row_of(spans[::-1]))
    assert row is None or conversation_of([row])["trace_ids"] == [row["id"]]


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "city": "Paris", "age": 3,}',
        '{"name": "Ada", "city": "Paris"}\n{"name": "Bo"}',
        '{"name": "Ada"} is what I got, and I wonder why',
    ],
)
def test_faulty_json_is_not_taken_for_cut(text):
    assert row_of([span(1, llm("Hi", text))])["response"] == text
    assert row_of([span(1, llm(text, "Hello"))])["query"] == text


def test_json_is_known_for_cut_wherever_it_breaks_off():
    whole = json.dumps(
        {"name": "Ada Lovelace", "a": [-1.5e-20, True, False, None, 'é"😀'], "b": {}}
    )
    for end in range(20, len(whole)):
        assert "cut short" in row_of([span(1, llm("Hi", whole[:end]))])["trace_error"], end


@pytest.mark.parametrize("kind", ["LLM", "CHAIN"])
def test_a_span_with_only_its_input_and_output_gives_a_row(kind):
    own = {KIND: kind, "input.value": "Hi", "output.value": "Hello"}
    row = row_of([span(1, own), span(2, documents("RETRIEVER", "Greet."))])
    assert (row["query"], row["response"], row["context"]) == ("Hi", "Hello", ["Greet."])


def test_a_session_is_one_conversation_unless_a_turn_is_lost():
    first = row_of(RAG) | {"session_id": "s"}
    second = row_of([span(1, chat("Thanks", "Bye"), trace=2, times=(200, 201))])
    joined = conversation_of([second, first])
    assert (joined["id"], joined["input_tokens"]) == ("s", 40)
    assert joined["conversation"]["messages"] == [
        {"role": "user", "content": "Refunds?"},
        {"role": "assistant", "content": "In May.", "context": ["Refunds come in May."]},
        {"role": "user", "content": "Thanks"},
        {"role": "assistant", "content": "Bye"},
    ]
    spoilt = conversation_of([first, row_of(LOOP[1:])])
    assert spoilt["conversation"] is None
    assert "root span" in spoilt["trace_error"]


@pytest.mark.parametrize("evaluator", [RelevanceEvaluator, TaskAdherenceEvaluator])
def test_a_judge_is_shown_the_earlier_turns_once(judge, evaluator):
    asked = [said("user", "Is Oslo wet?"), said("assistant", "Often."), said("user", "And Rome?")]
    row = row_of([span(1, chat(asked, "Seldom."))])
    evaluate(data=[row], evaluators={"judged": evaluator(judge.model_config)})
    request = judge.requests[0]
    assert [request.text.count(text) for text in ("Is Oslo wet?", "And Rome?")] == [1, 1]


def export(spans):
    def written(each):
        typed = {str: "stringValue", int: "intValue"}
        pairs = each.attributes.items()
        return {
            "traceId": each.trace_id,
            "spanId": each.span_id,
            "parentSpanId": each.parent_id or "",
            "startTimeUnixNano": str(each.start_ns),
            "endTimeUnixNano": str(each.end_ns),
            "status": {"code": each.status, "message": each.status_message},
            "attributes": [{"key": k, "value": {typed[type(v)]: v}} for k, v in pairs],
        }

    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    scopes = [{"spans": list(map(written, spans))}]
    return {"resourceSpans": [{"resource": resource, "scopeSpans": scopes}]}


LATER = span(1, chat("Hi", "Hello"), trace=2, times=(200, 201))


@pytest.mark.parametrize("name", ["one.json", "lines.json", "lines.jsonl.gz", "part-*.json"])
def test_an_otlp_file_is_data(name):
    spans = [LATER, *RAG, span(1, trace=3)]
    lines = [json.dumps(export([each])) + "\n" for each in spans] + ['{"resourceLogs": []}\n']
    Path("one.json").write_text(json.dumps(export(spans), indent=2))
    Path("lines.json").write_text("".join(lines * 2))
    Path("lines.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode()))
    for number, line in enumerate(lines):
        Path(f"part-{number}.json").write_text(line)
    with pytest.warns(GradewellWarning, match="Left out 1 trace with no call of a model"):
        dataset = load_dataset(source_of(name, Path()))
    assert list(dataset.rows()) == [row_of(RAG), row_of([LATER])]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([export([ROOT])], "No trace in data.jsonl has a call of a model"),
        ([export([replace(LATER, span_id="xyz")])], "batch 1: A span is invalid"),
        ([export([LATER]), {"query": "Hi"}], "batch 2: This is a row among traces"),
    ],
)
def test_an_otlp_file_that_gives_no_rows_says_why(write_rows, lines, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_rows(lines).name)


def test_lost_traces_stop_no_run_and_count_against_its_gates(gradewell, write_rows):
    hidden = span(1, llm("__REDACTED__", "__REDACTED__"), trace=3)
    failed = span(1, chat("Hi"), trace=4, status=2, status_message="timed out")
    data = write_rows([export([LATER, hidden, failed])])
    run = ["run", data, "-e", "exact_match", "--map", "ground_truth=${data.query}"]
    done = gradewell(*run, "--gate", "errors<=50%")
    shown = " ".join((done.out + done.err).split())
    assert done.code == 1, shown
    assert "OPENINFERENCE_HIDE_" in shown
    assert "the app failed: timed out" in shown
    shown = gradewell(*run)
    assert "See the worst rows" in shown.out + shown.err
    assert "--retry-errors" not in shown.out + shown.err
    assert gradewell(*run, "--gate", "errors<=70%").code == 0
