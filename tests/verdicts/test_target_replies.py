"""What a target returns is what is scored, and a reply that holds no answer is an error."""

import asyncio
import dataclasses
import json
import random
import time
import uuid
from pathlib import Path

import pytest

import gradewell as g
from gradewell import InputError, ModelTarget, evaluate
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

F1 = {"f1": g.F1ScoreEvaluator()}


def rows(count, **columns):
    return [{"n": n, "query": f"Q{n}?", "ground_truth": "yes", **columns} for n in range(count)]


def column(result, key):
    return [row.get(f"outputs.{key}") for row in result["rows"]]


def mapped(**mapping):
    return {"default": {"column_mapping": mapping}}


def echo(context):
    return {"saw": context}


@pytest.mark.parametrize("failure", [{"status": 503}, {"detail": "busy"}, {}])
@pytest.mark.parametrize(
    "evaluator",
    [
        g.F1ScoreEvaluator(),
        lambda **row: row["response"] == "yes",
        lambda answer: answer == "yes",
        {
            "type": "string_check",
            "input": "{{item.response}}",
            "reference": "yes",
            "operation": "eq",
        },
    ],
)
def test_an_old_response_never_stands_in_for_the_targets(failure, evaluator):
    result = evaluate(
        data=rows(12, response="yes"),
        target=lambda n: {"response": "no"} if n % 4 == 3 else failure,
        evaluators={"e": evaluator},
    )
    assert [error is None for error in column(result, "e.error")] == [False, False, False, True] * 3
    estimate = next(iter(result.summary.values()))
    assert (estimate.value, estimate.n, estimate.errors) == (0, 3, 9)


def test_an_outage_at_the_start_fails_its_rows_and_the_gate(gradewell, write_rows):
    Path("app.py").write_text("def ask(n): return 'yes' if n >= 80 else {'status': 503}")
    data = write_rows(rows(100, response="yes"))
    flags = ["--target", "app.py:ask", "-e", "f1_score", "--gate", "errors<=0", "--json"]
    done = gradewell("run", data, *flags)
    estimate = done.json["summary"]["f1_score.f1_score"]
    assert (done.code, estimate["n"], estimate["errors"]) == (1, 20, 80)


def test_a_target_with_no_response_leaves_the_old_one_unscored_unless_it_is_mapped():
    call = {"data": rows(9, response="yes"), "target": lambda n: {"hits": 1}, "evaluators": F1}
    with pytest.raises(InputError, match=r"map response to \$\{data.response\}"):
        evaluate(**call)
    result = evaluate(**call, evaluator_config=mapped(response="${data.response}"))
    assert column(result, "f1.f1_score") == [1] * 9


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["context", "retrieved_contexts"])
def test_a_context_that_the_target_gives_on_any_row_is_never_the_datas(seed, name):
    chance = random.Random(seed)
    found, waits = set(chance.sample(range(30), 3)), [chance.random() / 200 for _ in range(30)]

    def app(n):
        time.sleep(waits[n])
        return {"response": "yes"} | ({name: "found"} if n in found else {})

    result = evaluate(data=rows(30, context="old"), target=app, evaluators={"e": echo} | F1)
    assert column(result, "e.saw") == ["found" if n in found else None for n in range(30)]
    assert [bool(each) for each in column(result, "e.error")] == [n not in found for n in range(30)]
    assert column(result, "f1.f1_score") == [1] * 30


def test_a_context_that_the_target_never_gives_is_the_datas():
    result = evaluate(data=rows(8, context="given"), target=lambda n: "yes", evaluators={"e": echo})
    assert column(result, "e.saw") == ["given"] * 8


@pytest.mark.parametrize("giving", [0, 11])
def test_the_source_of_an_input_holds_across_a_resume(judge, giving):
    judge.script = 5
    call = {
        "data": rows(12, context="old"),
        "target": lambda n: {"response": f"{n}"} | ({"context": "new"} if n == giving else {}),
        "evaluators": {"e": echo, "f": g.FluencyEvaluator(judge.model_config)},
        "concurrency": 1,
    }
    paused = evaluate(**call, token_budget=440)
    assert paused.status == "paused"
    result = evaluate(**call, resume=paused.run_id)
    assert column(result, "e.saw") == ["new" if n == giving else None for n in range(12)]


def test_a_retry_asks_the_target_again_for_a_reply_that_lacked_an_input():
    def app(n):
        if Path("mended").exists():
            return {"response": "yes", "context": "second"}
        return {"response": "no"} | ({"context": "first"} if n else {})

    call = {"data": rows(2), "target": app, "evaluators": {"e": echo} | F1}
    first = evaluate(**call)
    Path("mended").touch()
    result = evaluate(**call, resume=first.run_id, retry_errors=True)
    assert column(result, "e.saw") == ["second", "first"]
    assert column(result, "f1.f1_score") == [1, 0]


def test_old_tool_calls_are_not_the_targets():
    data = rows(3, tool_calls=["look_up"], expected_tool_calls=["look_up"])
    replies = [{"tool_calls": ["look_up"]}, {"response": "No need."}, {"note": "busy"}]
    result = evaluate(data=data, target=lambda n: replies[n], evaluators={"m": "tool_call_match"})
    assert column(result, "m.tool_call_match") == [1, 0, None]
    assert column(result, "m.error")[2].startswith("missing_output: ")


class Reply:
    def __str__(self):
        return "yes"


async def forgotten():
    return "yes"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"response": "", "error": "timeout"}, "returned an error: timeout"),
        (lambda: {"response": "yes", "error": {"code": 7}}, 'returned an error: {"code": 7}'),
        (lambda: {"error": TimeoutError("slow")}, "returned an error: TimeoutError: slow"),
        (lambda: {"status": 503, "message": "Later."}, 'no answer, only {"status": 503'),
        (lambda: {"response": "", "error_message": "timeout"}, "returned an error: timeout"),
        (lambda: {"response": "", "errors": ["timeout"]}, 'returned an error: ["timeout"]'),
        (lambda: {"response": "", "status": "503", "trace": "a1"}, "no answer, only"),
        (lambda: {"response": "", "status": "error"}, "no answer, only"),
        (lambda: {"response": "", "success": False}, "no answer, only"),
        (lambda: {"response": "Bad Gateway", "status_code": 502}, "no answer, only"),
        (lambda: None, "no answer, only None"),
        (lambda: {"response": None}, 'no answer, only {"response": null}'),
        (forgotten, "an object of type coroutine"),
        (lambda: {"response": forgotten()}, "an object of type coroutine"),
        (lambda: ValueError("yes"), "returned ValueError: yes"),
        (lambda: {"response": ValueError("yes")}, "an object of type ValueError"),
        (Reply, "an object of type Reply"),
        (lambda: {"answer": [Reply()]}, "an object of type Reply"),
        (lambda: b"yes", "an object of type bytes"),
        (lambda: {"response": Reply}, "an object of type type"),
    ],
)
def test_a_reply_with_no_answer_is_an_error_that_can_be_retried(make, message):
    async def app(n):
        return make() if n < 4 and not Path("mended").exists() else "yes"

    first = evaluate(data=rows(10), target=app, evaluators=F1)
    assert column(first, "f1.f1_score") == [None] * 4 + [1] * 6
    assert all(message in error for error in column(first, "error")[:4])
    Path("mended").touch()
    again = evaluate(target=app, evaluators=F1, resume=first.run_id, retry_errors=True)
    assert column(again, "f1.f1_score") == [1] * 10


@pytest.mark.parametrize(
    "reply", ["", {"response": "", "error": None}, {"answer": " ", "error": ""}]
)
def test_an_empty_answer_is_scored(reply):
    result = evaluate(data=rows(2), target=lambda n: reply if n else "yes", evaluators=F1)
    assert result["metrics"]["f1.f1_score"] == 0.5


@pytest.mark.parametrize("more", [{"errors": ["a typo"]}, {"success": False}, {"code": 404}])
def test_an_answer_may_be_about_a_failure(more):
    result = evaluate(data=rows(2), target=lambda n: {"response": "yes", **more}, evaluators=F1)
    assert column(result, "f1.f1_score") == [1, 1]


def test_an_object_fails_only_what_reads_it():
    def app(n):
        return {"text": object() if n else "yes", "client": object(), "id": uuid.UUID(int=0)}

    config = mapped(response="${target.text}")
    result = evaluate(data=rows(2), target=app, evaluators=F1, evaluator_config=config)
    assert column(result, "f1.f1_score") == [1, None]
    assert column(result, "f1.error")[1].endswith("response is an object of type object")
    assert column(result, "id") == ["00000000-0000-0000-0000-000000000000"] * 2


@dataclasses.dataclass
class Record:
    seen: list


@pytest.mark.parametrize("role", ["target", "evaluator"])
@pytest.mark.parametrize("kept", [{"seen": [0]}, Record([0])])
def test_what_is_returned_is_taken_as_it_was(role, kept):
    async def code(n):
        await asyncio.sleep(0.01)
        (kept["seen"] if isinstance(kept, dict) else kept.seen)[0] = n
        return kept

    steps = {"target": code} if role == "target" else {"evaluators": {"e": code}}
    result = evaluate(data=rows(40), **steps)
    assert column(result, "seen" if role == "target" else "e.seen") == [[n] for n in range(40)]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"text": "Noon."}, r'A reply: \{"text": "Noon."\}\n.*\$\{target.text\}'),
        (None, "first 5 replies were of no use: the target returned no answer, only None"),
    ],
)
def test_a_mistake_in_the_replies_stops_the_run_after_five_calls(reply, message):
    calls = []

    def app(n):
        calls.append(n)
        return reply

    with pytest.raises(InputError, match=message):
        evaluate(data=rows(200), target=app, evaluators=F1, concurrency=64)
    assert sorted(calls) == [0, 1, 2, 3, 4]


def test_a_run_that_was_stopped_by_five_odd_replies_can_go_on():
    call = {"data": rows(8), "target": lambda n: "yes" if n > 4 else {"a": 1}, "evaluators": F1}
    with pytest.raises(InputError, match='returns no "response"'):
        evaluate(**call)
    assert column(evaluate(**call, resume="latest"), "f1.f1_score") == [None] * 5 + [1] * 3


def test_all_calls_go_at_once_after_one_good_reply():
    async def main():
        everyone = asyncio.Barrier(30)

        async def app(n):
            if n:
                await everyone.wait()
            return "yes"

        return await g.aevaluate(
            data=rows(31), target=app, evaluators=F1, concurrency=30, timeout=20
        )

    assert column(asyncio.run(main()), "f1.f1_score") == [1] * 31


@pytest.mark.parametrize("kind", ["model", "prompty"])
def test_a_reply_that_is_cut_off_is_marked_and_counted(judge, gradewell, kind):
    judge.script = lambda request: Fault.cut_off("ye") if "Q1" in request.text else "yes"
    Path("desk.prompty").write_text("---\nname: desk\n---\nuser:\n{{query}}")
    target = ModelTarget(judge.model_config)
    if kind == "prompty":
        target = g.load_flow("desk.prompty", model={"configuration": judge.model_config})
    with pytest.warns(g.GradewellWarning, match="cut off at its token limit on 1 of 3 rows"):
        result = evaluate(data=rows(3), target=target, evaluators=F1, output_path="out.json")
    assert column(result, "cut_off") == [None, True, None]
    assert column(result, "f1.f1_score") == [1, 0, 1]
    assert "1 row cut off" in gradewell("show", "latest").out.splitlines()[0]
    assert json.loads(Path("out.json").read_text())["rows"][1]["outputs.cut_off"] is True
    for name, text in (("out.md", "3 rows, 1 cut off."), ("out.html", "1 row cut off")):
        assert gradewell("export", "latest", name).code == 0
        assert text in Path(name).read_text("utf-8")
