"""A target is not handed the answer, and is judged on what it retrieved and said itself."""

import functools
import json
from pathlib import Path

import pytest

import gradewell as g
from gradewell import InputError, ModelTarget, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

GENERATED = {"query": "When?", "ground_truth": "Noon.", "reference_context": "TRUE passage"}
TALK = [
    {"role": "user", "content": "Hi."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "RECORDED", "ground_truth": "Noon."},
]


def mapped(owner="default", **mapping):
    return {owner: {"column_mapping": mapping}}


def first(row, **options):
    return evaluate(data=[row], **options)["rows"][0]


def test_the_whole_row_lacks_every_answer():
    plain = {
        "query": "When?",
        "context": "A map",
        "user_preferences": "brief",
        "target_language": "en",
    }
    answers = ["ground_truth", "Expected Answer", "reference_context", "expected_tool_calls"]
    answers += ["assert", "response", "answer", "label", "relevant_ids", "city", "town"]
    row = plain | dict.fromkeys(answers, "x") | {"meta": {"topic": "t", "gold": "x"}}
    exact = {"input": "{{sample.output_text}}", "reference": "{{item.town}}", "operation": "eq"}
    got = first(
        row,
        target=lambda **row: {"response": "x", "saw": row},
        evaluators={"f1": "f1_score", "exact": {"type": "string_check", **exact}},
        evaluator_config=mapped(ground_truth="${data.city}"),
    )
    assert got["outputs.saw"] == plain | {"meta": {"topic": "t"}}


def test_a_target_gets_the_answer_that_it_names_or_is_mapped():
    got = first(
        GENERATED,
        target=lambda ground_truth=None, **row: {"saw": [ground_truth, row]},
        evaluator_config=mapped("target", hint="${data.reference_context}"),
    )
    assert got["outputs.saw"] == ["Noon.", {"query": "When?", "hint": "TRUE passage"}]


def test_a_template_of_the_whole_row_lacks_the_answers(judge):
    judge.script = "Noon."
    first(GENERATED, target=ModelTarget(judge.model_config, prompt="{{item}}"))
    assert json.loads(judge.requests[0].body["messages"][0]["content"]) == {"query": "When?"}


def test_an_optional_parameter_takes_the_column_of_its_name_and_no_other():
    def app(query, context=None, style="plain", model="mine", response=None, depth=1):
        return {"saw": [context, style, model, response, depth]}

    row = {"query": "When?", "context": "A map", "meta": {"model": "old"}, "answer": "Noon."}
    target = functools.partial(app, depth=2)
    saw = first(row | {"depth": 9}, target=target)["outputs.saw"]
    assert saw == ["A map", "plain", "mine", None, 2]


@pytest.mark.parametrize("config", [None, mapped(context="${data.reference_context}")])
def test_an_optional_context_is_not_the_true_passage(config):
    got = first(GENERATED, target=lambda query, context="own": context, evaluator_config=config)
    assert got["outputs.output"] == "own"


def test_a_target_that_requires_a_context_gets_the_true_passage_with_a_warning():
    with pytest.warns(g.GradewellWarning, match="given the reference_context"):
        got = first(GENERATED, target=lambda query, context: context)
    assert got["outputs.output"] == "TRUE passage"


@pytest.mark.parametrize(
    "name", ["context", "retrieved_contexts", "retrieval_context", "documents"]
)
@pytest.mark.parametrize("passage", ["reference_context", "context"])
def test_what_the_target_retrieved_is_judged(judge, name, passage):
    got = first(
        {"query": "When?", passage: "TRUE passage"},
        target=lambda query: {"response": "Noon.", name: ["BAD passage"]},
        evaluators={"r": g.RetrievalEvaluator(judge.model_config)},
    )
    assert got["outputs.r.retrieval"] == 2
    assert "TRUE" not in judge.requests[0].text


def test_a_retriever_is_never_credited_with_the_true_passage(judge):
    with pytest.raises(InputError, match=r'returns no "context"(?s:.*)\$\{target.hits\}'):
        first(
            GENERATED,
            target=lambda query: {"response": "Noon.", "hits": ["BAD"]},
            evaluators={"r": g.RetrievalEvaluator(judge.model_config)},
        )
    assert not judge.requests


@pytest.mark.parametrize("target", [None, lambda query: "Noon."])
def test_an_answer_is_checked_against_the_true_passage_if_there_is_no_other(judge, target):
    evaluators = {"g": g.GroundednessEvaluator(judge.model_config)}
    got = first(GENERATED | {"response": "Noon."}, target=target, evaluators=evaluators)
    assert got["outputs.g.groundedness"] == 5
    assert "TRUE passage" in judge.requests[0].text


@pytest.mark.parametrize(
    ("target", "context"),
    [(None, "TRUE passage"), (lambda query: {"retrieved_contexts": "found"}, "found")],
)
def test_a_grader_has_the_same_context(target, context):
    grader = {"type": "string_check", "input": "{{item.context}}", "reference": context}
    got = first(GENERATED, target=target, evaluators={"e": grader | {"operation": "eq"}})
    assert got["outputs.e.score"] == 1


@pytest.mark.parametrize("shape", [list, lambda talk: {"messages": talk}, json.dumps])
@pytest.mark.parametrize("app", [lambda conversation: conversation, lambda **row: row["messages"]])
def test_a_conversation_ends_at_the_users_last_turn(shape, app):
    @functools.wraps(app)
    def target(**given):
        return {"saw": app(**given)}

    assert first({"messages": shape(TALK)}, target=target)["outputs.saw"] == shape(TALK[:3])


def test_a_history_before_the_query_stays_whole():
    row = {"query": "And then?", "messages": TALK[:2]}
    assert first(row, target=lambda query, messages: {"saw": messages})["outputs.saw"] == TALK[:2]


@pytest.mark.parametrize("options", [{}, {"messages": "chat"}, {"prompt": "{{messages}}"}])
def test_a_model_is_not_sent_the_recorded_reply(judge, options):
    judge.script = "Noon."
    first({"messages": TALK, "chat": TALK}, target=ModelTarget(judge.model_config, **options))
    sent = json.dumps(judge.requests[0].body)
    assert ("When?" in sent, "RECORDED" in sent, "Noon." in sent) == (True, False, False)


@pytest.mark.parametrize("name", ["conversation", "chat"])
def test_the_targets_reply_to_a_conversation_is_what_is_scored(judge, name):
    got = first(
        {name: TALK},
        target=lambda conversation: {"response": "BAD", "context": "BAD passage"},
        evaluators={
            "c": g.CoherenceEvaluator(judge.model_config),
            "r": g.RetrievalEvaluator(judge.model_config),
            "own": lambda conversation: {"saw": conversation},
        },
        evaluator_config=mapped(conversation="${data.chat}") if name == "chat" else None,
    )
    assert (got["outputs.c.coherence"], got["outputs.r.retrieval"]) == (2, 2)
    assert not any("RECORDED" in request.text for request in judge.requests)
    assert got["outputs.own.saw"] == [
        *TALK[:3],
        TALK[3] | {"content": "BAD", "context": "BAD passage"},
    ]


@pytest.mark.parametrize(
    ("use", "flags"),
    [
        ("groundedness", ["--map", "context=response"]),
        ("groundedness", ["--map", "context=said", "--map", "response=said"]),
        ("groundedness", ["--map", "context=response", "--target", "app.py:ask"]),
        ("f1_score", ["--map", "ground_truth=response"]),
        ("f1_score", ["--map", "ground_truth=${target.response}", "--target", "app.py:ask"]),
    ],
)
def test_a_response_is_not_checked_against_itself(gradewell, judge, write_rows, use, flags):
    Path("app.py").write_text("def ask(query): open('called', 'w').close()")
    data = write_rows([{"query": "When?", "response": "Noon.", "said": "Noon."}])
    done = gradewell("run", data, "-e", use, "--judge", "m", "--judge-url", judge.url, *flags)
    assert done.code == 2
    assert f"{use} would check the response against itself" in done.err
    assert (judge.requests, Path("called").exists()) == ([], False)


def test_a_bare_answer_is_not_its_own_context():
    with pytest.raises(InputError, match='returns no "response"'):
        first(
            GENERATED,
            target=lambda query: "Noon.",
            evaluators={"e": lambda response, context: response == context},
            evaluator_config=mapped(context="${target.output}"),
        )


@pytest.mark.parametrize("door", ["file", "library"])
def test_rows_that_differ_in_the_order_of_nested_keys_are_scored_as_they_are(
    gradewell, write_rows, door
):
    def order(steps):
        return {"saw": list(steps)}

    versions = set()
    for keys in ("ab", "ba", "ab"):
        data = write_rows([{"steps": dict.fromkeys(keys, 1)}])
        if door == "library":
            assert gradewell("datasets", "add", "steps", data).code == 0
            data = "dataset:steps"
        result = evaluate(data=data, evaluators={"e": order})
        assert result["rows"][0]["outputs.e.saw"] == list(keys)
        versions.add(result["run"]["spec"]["data"]["version"])
    assert len(versions) == 1


@pytest.mark.parametrize("use", ["coherence", "task_adherence"])
def test_an_empty_reply_to_a_conversation_fails_in_place_of_the_recorded_one(judge, use):
    evaluators = {"e": {"use": use, "judge": judge.model_config}}
    got = first({"messages": TALK}, target=lambda conversation: "", evaluators=evaluators)
    assert (got[f"outputs.e.{use}_result"], judge.requests) == ("fail", [])
