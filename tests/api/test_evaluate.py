import asyncio
import collections
import json
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import gradewell as g
from gradewell import FluencyEvaluator, GradewellWarning, InputError, aevaluate, evaluate
from gradewell.testing import Fault, ScriptedJudge

ROWS = [
    {"query": "Colour?", "response": text, "context": "It is red.", "ground_truth": "red"}
    for text in ("red", "BAD blue", "dark red")
]
F1 = {"f1": g.F1ScoreEvaluator()}


def column(result, key):
    return [row.get(f"outputs.{key}") for row in result["rows"]]


def test_a_target_that_raises_costs_only_its_row():
    def app(response):
        if "BAD" in response:
            raise KeyError("gone")
        return "red"

    with pytest.warns(GradewellWarning, match="failed on 1 of 3 rows"):
        result = evaluate(data=ROWS, target=app, evaluators=F1)
    assert column(result, "f1.f1_score") == [1, None, 1]
    assert column(result, "error")[1].startswith("exception: KeyError: 'gone'")
    assert column(result, "f1.error")[1].startswith("target: ")


def test_a_target_is_not_handed_the_true_answer():
    result = evaluate(data=ROWS, target=lambda query, **rest: {"saw": list(rest)})
    assert column(result, "saw") == [[], [], []]


def test_a_wrong_key_stops_the_run_after_one_call(judge):
    judge.script = Fault.wrong_key()
    with pytest.raises(g.RunStoppedError, match="answered 401"):
        evaluate(data=ROWS * 7, evaluators={"f": g.FluencyEvaluator(judge.model_config)})
    assert len(judge.requests) == 1


@pytest.mark.short_deadline
def test_a_row_that_times_out_is_recorded_and_the_rest_are_scored():
    release = threading.Event()

    def slow(response):
        return release.wait() if "BAD" in response else 1

    with pytest.warns(GradewellWarning, match="timeout"):
        result = evaluate(data=ROWS, evaluators={"slow": slow}, timeout=1)
    release.set()
    assert column(result, "slow.output") == [1, None, 1]
    assert column(result, "slow.error")[1] == "timeout: no result within 1 s"


def test_a_failed_row_leaves_the_pass_rate_with_its_counts(judge):
    judge.script = Fault.refusal().when(lambda request: "BAD" in request.text)
    with pytest.warns(GradewellWarning, match="refusal"):
        result = evaluate(data=ROWS, evaluators={"f": g.FluencyEvaluator(judge.model_config)})
    assert result["metrics"]["f.fluency_passed"] == 1
    assert result["metrics"]["f.binary_aggregate"] == 2 / 3
    estimate = result.summary["f.gpt_fluency"]
    assert (estimate.value, estimate.n, estimate.errors) == (5, 2, 1)


def test_an_evaluator_that_scores_no_row_is_loud_and_has_no_mean():
    broken = {"broken": lambda response: 1 / 0}
    with pytest.warns(GradewellWarning, match="SCORED NO ROW.*ZeroDivisionError"):
        assert evaluate(data=ROWS, evaluators=broken)["metrics"] == {}
    with (
        pytest.warns(GradewellWarning, match="SCORED NO ROW"),
        pytest.raises(g.RowsFailedError, match="gradewell show"),
    ):
        evaluate(data=ROWS, evaluators=broken, fail_on_evaluator_errors=True)


def test_a_composite_row_passes_only_if_every_part_does(judge):
    rows = [ROWS[0], ROWS[0] | {"ground_truth": "green"}, ROWS[1] | {"ground_truth": "BAD blue"}]
    result = evaluate(data=rows, evaluators={"qa": g.QAEvaluator(judge.model_config)})
    assert result["metrics"]["qa.binary_aggregate"] == 1 / 3


def test_plain_and_conversation_rows_can_share_a_file(judge, write_rows):
    talk = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "BAD"}]
    data = write_rows([ROWS[0], {"conversation": {"messages": talk}}])
    result = evaluate(data=data, evaluators={"c": g.CoherenceEvaluator(judge.model_config)})
    assert column(result, "c.coherence") == [5, 2]


def test_a_result_is_strict_json_and_can_be_pickled():
    odd = {"odd": lambda response: {"nan": float("nan"), "set": {1}, "path": Path("a"), "n": 1}}
    result = evaluate(data=ROWS, evaluators=F1 | odd, output_path="out.json")
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert json.loads(Path("out.json").read_bytes(), parse_constant=pytest.fail) == result
    copy = pickle.loads(pickle.dumps(result))
    assert copy == result
    assert copy.summary["f1.f1_score_score"] == result.summary["f1.f1_score"]


def test_both_forms_work_inside_a_running_loop(judge):
    fluency = g.FluencyEvaluator(judge.model_config)

    async def main():
        loop = asyncio.get_running_loop()

        async def here(response):
            return asyncio.get_running_loop() is loop

        options = {"data": ROWS, "evaluators": {"f": fluency, "here": here}}
        return fluency(response="Hi."), evaluate(**options), await g.aevaluate(**options)

    single, blocking, awaited = asyncio.run(main())
    assert single["fluency"] == 5
    assert column(blocking, "f.fluency") == column(awaited, "f.fluency") == [5, 2, 5]
    assert column(awaited, "here.output") == [True] * 3


def test_a_script_needs_no_main_guard_to_use_worker_processes():
    Path("script.py").write_text(
        "from gradewell import F1ScoreEvaluator, evaluate\n"
        "print('started')\n"
        "rows = [{'response': f'x {n}', 'ground_truth': 'x y'} for n in range(1000)]\n"
        "print(evaluate(data=rows, evaluators={'f': F1ScoreEvaluator()})['metrics']['f.f1_score'])",
        encoding="utf-8",
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["started", "0.5"], "")


def test_no_secret_reaches_the_store_or_the_result():
    secret = "not-a-real-key-31415926"

    class Custom:
        def __init__(self, model_config):
            self.model_config = model_config

        def __call__(self, response):
            return 1

    with ScriptedJudge(api_key=secret) as judge:
        config = judge.model_config | {"extra_headers": {"X-Auth": secret}}
        evaluators = {"qa": g.QAEvaluator(config), "custom": Custom(config)}
        result = evaluate(data=ROWS, evaluators=evaluators, store="store")
    stored = b"".join(path.read_bytes() for path in Path("store").rglob("*") if path.is_file())
    assert b"dark red" in stored
    assert secret.encode() not in stored
    assert secret not in json.dumps(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evaluators": [len]}, "evaluators must be a dict"),
        ({"evaluators": {"f": g.F1ScoreEvaluator}}, "Pass an instance"),
        ({"evaluators": {"f": 7}}, "must be callable"),
        ({"evaluators": {"f": max}}, "parameters cannot be read"),
        ({"evaluators": {}}, "nothing to do"),
        ({"evaluators": F1, "output_path": "out.xlsx"}, "cannot be written"),
        (
            {
                "evaluators": F1,
                "target": lambda query: {"text": "red"},
                "data": [{"query": "?", "ground_truth": "red"}],
            },
            r"\$\{target.text\}",
        ),
    ],
)
def test_a_run_that_cannot_work_says_why(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"data": ROWS} | options)


def test_a_named_tuple_gives_its_fields_as_metrics():
    counts = collections.namedtuple("counts", "words letters")
    result = evaluate(data=[{"a": "x"}], evaluators={"n": lambda a: counts(1, 5)})
    assert result["metrics"] == {"n.words": 1, "n.letters": 5}


def test_a_targets_empty_reply_is_not_replaced_by_the_recorded_one(judge):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    result = evaluate(
        data=[{"conversation": {"messages": messages}}],
        target=lambda conversation: {"response": ""},
        evaluators={"fluency": FluencyEvaluator(judge.model_config)},
    )
    assert (result["metrics"]["fluency.fluency"], judge.requests) == (1, [])


def test_many_evaluations_at_once_leave_the_callers_threads_free():
    async def length(a):
        return await asyncio.to_thread(len, a)

    async def many():
        options = {"data": [{"a": "xy"}], "evaluators": {"n": length}, "timeout": 20}
        return await asyncio.gather(*(aevaluate(**options) for _ in range(12)))

    assert [result["metrics"] for result in asyncio.run(many())] == [{"n.output": 2}] * 12
