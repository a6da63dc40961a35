"""Time and money, a classifier's figures, and reliability over repeats."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

from gradewell import ClassificationEvaluator, F1ScoreEvaluator, Metric, compare, evaluate
from gradewell._api.gating import gate_run
from gradewell._core.scores import Outcome, Usage
from gradewell._reports.run import ResultRun
from gradewell._reports.wording import money
from gradewell._stats.statistics import ClassRate, Quantile, statistic_difference
from gradewell._targets.base import Target

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLE = Path(__file__).parents[2] / "examples" / "classifier"


def gate(run, text, baseline=None):
    return gate_run(run, [text], baseline, None).results[0]


class Scripted(Target):
    """Takes the time that it is told to, whatever the clock says."""

    inputs = ("id",)

    def __init__(self, seconds, cost=None):
        self._seconds, self._cost = seconds, cost

    @property
    def config(self):
        return {"seconds": self._seconds}

    async def _answer(self, inputs):
        raise NotImplementedError

    async def perform(self, inputs):
        if (seconds := self._seconds[inputs["id"]]) is None:
            raise TimeoutError("no answer")
        usage = Usage(1, 0, 10, inputs["id"], self._cost)
        return Outcome(output={"response": "a"}, seconds=seconds, usage=usage)


def timed(seconds, cost=None, evaluators=None, **options):
    rows = [{"id": n, "ground_truth": "a"} for n in range(len(seconds))]
    evaluators = evaluators or {"f1": F1ScoreEvaluator()}
    return evaluate(data=rows, target=Scripted(seconds, cost), evaluators=evaluators, **options)


SECONDS = [n / 10 for n in range(1, 42)]


def test_time_and_money_are_in_the_summary_and_can_be_gated(gradewell):
    result = timed(SECONDS, cost=0.02)
    spent = {key: each.value for key, each in result.summary.items() if not key.startswith("f1")}
    expected = {"latency": 2.1, "latency.p50": 2.1, "latency.p95": 3.9, "tokens": 30, "cost": 0.02}
    assert spent == pytest.approx(expected)
    assert all(key.startswith("f1.") for key in result["metrics"])
    median = result.summary["latency.p50"]
    assert (median.low, median.high, median.method) == (1.4, 2.8, "order statistics")
    assert result.summary["latency.p95"].high > max(SECONDS)  # 41 rows cannot bound it
    verdicts = {
        "latency.p95<=3.9": True,
        "latency.p95<=3.8": False,
        "latency.p75<=3.1": True,
        "latency.p75<3.1": False,
        "cost<=0.02": True,
        "cost<=0.01": False,
        "tokens<=29": False,
    }
    assert {text: gate(result.run_id, text).passed for text in verdicts} == verdicts
    assert gate(result.run_id, "latency.p95<=2").worst_rows[0].score == "latency 4.10"
    assert "latency.p95 (seconds)" in gradewell("show").out


def test_a_row_with_no_answer_counts_as_the_slowest():
    one, three = (timed([None] * lost + SECONDS[lost:]).run_id for lost in (1, 3))
    assert gate(one, "latency.p95<=4").passed
    assert not gate(one, "latency.p95<=3.95").passed
    assert not gate(one, "latency<=100").passed
    assert not gate(three, "latency.p95<=100").passed
    assert gate(three, "latency.p50<=2.4").passed


def test_an_unknown_cost_fails_its_gate_or_is_refused(gradewell, write_rows, judge):
    found = gate(timed(SECONDS[:3]).run_id, "cost<=1")
    assert not found.passed
    assert "input_price" in found.detail
    data = write_rows([{"query": "q", "response": "a", "ground_truth": "a"}])
    done = gradewell("run", data, "-e", "f1_score", "--gate", "latency.p95<=2")
    assert done.code == 2
    assert "this run has none" in " ".join(done.err.split())
    target = {"model": "mine", "base_url": judge.url}
    Path("eval.yaml").write_text(json.dumps({"data": str(data), "target": target}))
    done = gradewell("run", "eval.yaml", "-e", "f1_score", "--gate", "cost<=1")
    assert (done.code, judge.requests) == (2, [])
    assert "needs the prices of" in " ".join(done.err.split())


def test_an_evaluator_called_latency_wins():
    result = timed([9.0] * 3, evaluators={"latency": lambda id: {"p95": 1.0}})
    assert result.summary["latency.p95"].value == 1
    assert result.summary["target.latency.p95"].value == 9
    verdicts = {"latency.p95<=2": True, "latency<=2": True, "target.latency.p95<=2": False}
    assert {text: gate(result.run_id, text).passed for text in verdicts} == verdicts


def test_a_slower_run_is_shown_so_and_fails_only_a_gate_that_names_it():
    old, new = timed(SECONDS).run_id, timed([each + 2 for each in SECONDS]).run_id
    comparison = compare(old, new)
    change = comparison["latency.p95"]
    assert (change.verdict, change.delta) == ("worse", pytest.approx(2))
    assert list(comparison) == ["f1.f1_score"]
    assert "not clearly better or worse" in comparison.headline
    assert gate(new, "no-regression", old).passed
    assert not gate(new, "no-regression latency", old).passed
    assert not gate(new, "no-regression latency.p90 within 1", old).passed
    assert gate(new, "no-regression latency.p90 within 3", old).passed
    assert "input_price" in gate(new, "no-regression cost", old).detail


def test_a_change_of_microseconds_is_no_change_in_latency():
    old, new = (timed([each + more for each in SECONDS]).run_id for more in (0, 4e-6))
    change = compare(old, new)["latency"]
    assert (change.verdict, change.detectable) == ("no clear difference", 0.005)
    assert change.explanation.endswith("A change under 0.005 cannot be measured.")
    assert compare(new, old)["latency.p95"].verdict == "no clear difference"
    assert gate(new, "no-regression latency", old).passed
    assert [run.is_unbeaten for run in compare([old, new], rank=True).runs] == [True, True]


def test_runs_with_no_metric_in_common_are_compared_on_time_alone():
    rows = [{"id": n} for n in range(len(SECONDS))]
    old, new = (evaluate(data=rows, target=Scripted([s + n for s in SECONDS])) for n in (0, 2))
    comparison = compare(old, new)
    assert (comparison["latency"].verdict, list(comparison)) == ("worse", [])
    assert "only time and money" in comparison.headline
    assert not gate(new.run_id, "no-regression latency", old.run_id).passed
    assert not gate(new.run_id, "no-regression", old.run_id).passed


def test_money_is_written_out(gradewell):
    amounts = [0, 4.2e-4, 0.00144, 0.5, 0.99999, 1234.5]
    assert list(map(money, amounts)) == ["0.00", "0.00042", "0.00144", "0.50", "1.00", "1,234.50"]
    run_id = timed([5e-5] * 3, cost=4.2e-5).run_id
    failed = gate(run_id, "cost<=0.00001")
    assert "cost is 0.000042" in failed.detail
    assert failed.worst_rows[0].score == "cost 0.000042"
    assert "(per row) 0.000042 " in (shown := " ".join(gradewell("show").out.split()))
    assert "e-0" not in shown.partition("95% interval")[2].partition("model use")[0]


def classify(pairs, options=None, **job):
    rows = [{"id": n, "ground_truth": t, "response": p} for n, (t, p) in enumerate(pairs)]
    evaluators = {"classification": ClassificationEvaluator(**options or {})}
    return evaluate(data=rows, evaluators=evaluators, **job)


def test_a_lone_classifiers_figure_needs_no_prefix():
    run_id = classify([("a", "a"), ("a", "a"), ("a", "b"), ("b", "b")]).run_id
    verdicts = {"recall>=0.83": True, "recall>=0.84": False, "f1>=0.73": True, "f1>=0.74": False}
    assert {text: gate(run_id, text).passed for text in verdicts} == verdicts


def drawn(seed):
    """Labels with an invented answer, an empty one, and a class that may never be predicted."""
    rng = random.Random(seed)
    classes = "abcde"[: rng.randint(2, 5)]
    truths = [*classes, *rng.choices(classes, range(len(classes), 0, -1), k=rng.randint(5, 40))]
    wrong = [*classes[:-1], *rng.sample(["", "zebra"], rng.randint(0, 2))]
    return [(each, each if rng.random() < 0.6 else rng.choice(wrong)) for each in truths]


def test_the_figures_are_scikit_learns():
    """benchmarks/classification.py wrote these, and checks many more."""
    for case in json.loads(Path(__file__).with_name("scikit_learn.json").read_text()):
        metrics = classify(drawn(case["seed"]), {"labels": case["labels"]})["metrics"]
        assert {key: metrics[key] for key in case["figures"]} == pytest.approx(case["figures"])


PAIRS = [("a", "a")] * 8 + [("a", "b")] * 2 + [("b", "b")] * 9 + [("b", "")]


def test_labels_are_read_as_people_write_them():
    pairs = [("Billing", " billing.\n"), (1, "1"), (1.0, 1), (True, "True"), (False, False)]
    result = classify([*pairs, (0, None), (None, "x"), ("", "x")])
    accuracy = result.summary["classification.accuracy"]
    assert (accuracy.value, accuracy.n, accuracy.skipped) == (5 / 6, 6, 2)
    assert result.confusion["classification"].labels == ["1", "0", "billing", "false", "true", ""]


def test_a_classifier_reads_the_same_from_a_result_and_is_gated():
    result = classify(PAIRS, {"labels": ["a", "b"]})
    assert result.confusion["classification"].counts == [[8, 2, 0], [0, 9, 1], [0, 0, 0]]
    recall = result.summary["classification.a.recall"]
    assert (recall.value, recall.low, recall.high) == pytest.approx((0.8, 0.49016, 0.94332), 1e-4)
    parsed = ResultRun(json.loads(json.dumps(result)), "file")
    assert (parsed.estimates, parsed.summary.confusions) == (result.summary, result.confusion)
    verdicts = {
        "classification>=85%": True,
        "classification.f1>=0.87": True,
        "classification.f1>=0.88": False,
        "classification.A.recall>=80%": True,
        "classification.b.precision>=90%": False,
        "classification.c.recall>=1%": False,
    }
    assert {text: gate(result, text).passed for text in verdicts} == verdicts
    sliced = {"classification.a.precision>=1 where ground_truth=a": True}
    sliced["classification.b.precision>=1% where ground_truth=a"] = False
    assert {text: gate(result, text).passed for text in sliced} == sliced
    culprits = gate(result, "classification.b.recall>=95%").worst_rows
    assert [row.position for row in culprits] == [19]


def test_lost_rows_count_against_a_class():
    result = classify([*PAIRS, (None, "a"), (None, "b")], {"labels": ["a", "b"]})
    assert gate(result, "classification.a.recall>=66%").passed  # 8 of 12
    assert not gate(result, "classification.a.recall>=67%").passed
    assert gate(result, "classification.recall>=77%").passed  # 8 of 11, and 9 of 11
    assert not gate(result, "classification.recall>=78%").passed


def test_no_filling_of_lost_rows_is_worse_than_the_worst():
    rng = np.random.default_rng(0)
    for kind, only in itertools.product(("precision", "recall", "f1"), (None, 0)):
        truths = np.r_[0, 1, 2, rng.integers(0, 3, 9), -1, -1][:, None]
        answers = np.where(rng.random(truths.shape) < 0.7, truths, (truths + 1) % 3)
        answers[-2:] = -1
        rate = ClassRate(truths, answers, kind, only)
        low, high = (rate.at_worst(truths < 0, more).value for more in (True, False))
        for filling in itertools.product(range(3), repeat=4):
            filled = truths.copy(), answers.copy()
            filled[0][-2:, 0], filled[1][-2:, 0] = filling[:2], filling[2:]
            assert low - 1e-9 <= ClassRate(*filled, kind, only).value <= high + 1e-9


def test_repeats_and_clusters_add_no_certainty():
    once, thrice = (classify(PAIRS, repeats=n).summary for n in (1, 3))
    for key in ("classification.f1", "classification.a.recall"):
        assert (thrice[key].low, thrice[key].value) == pytest.approx(
            (once[key].low, once[key].value)
        )
    truths, answers = np.repeat([[0, 1] * 10, [0, 1] * 8 + [1, 0] * 2], 10, axis=1)[:, :, None]
    values, clusters = np.repeat(np.arange(20.0), 10)[:, None], np.arange(200) // 10
    rates = ClassRate(truths, answers, "f1"), ClassRate(truths, answers, "f1", 0)
    for each in (*rates, Quantile(values, 0.5)):
        alone, together = each.interval(None), each.interval(clusters)
        assert together.high - together.low > 2 * (alone.high - alone.low)
    better = ClassRate(truths, truths, "f1")
    assert statistic_difference(rates[0], better, None, 0.05).p_value < 0.001
    assert statistic_difference(rates[0], better, clusters, 0.05).p_value > 0.05


def test_the_example_is_compared_gated_and_reported(gradewell, tmp_path):
    assert gradewell("run", EXAMPLE / "eval.yaml").code == 0
    shown = gradewell("show", "more-words", "--json").json
    assert shown["metrics"]["classification.billing.recall"] == pytest.approx(10 / 12)
    assert shown["confusion"]["classification"]["counts"][0] == [10, 0, 2, 0]
    compared = gradewell("compare", "few-words", "more-words", "--json").json
    assert compared["metrics"]["classification.f1"]["verdict"] == "better"
    assert compared["asides"]["classification.billing.recall"]["delta"] == pytest.approx(7 / 12)
    back = ("check", "few-words", "--baseline", "more-words", "--gate")
    assert gradewell(*back, "no-regression classification.billing.recall within 5%").code == 1
    assert gradewell("export", "more-words", tmp_path / "run.html").code == 0
    assert "Confusion matrix" in (tmp_path / "run.html").read_text(encoding="utf-8")


class Flaky:
    """Each row's repeats pass (1), fail (0) or go unscored (None), in some order."""

    metrics = (Metric("ok", 0, 1, 1),)

    def __init__(self, *rows):
        self._left = [list(each) for each in rows]

    def __call__(self, id):
        return {"ok": 1 * self._left[id].pop()}


def test_reliability_over_repeats():
    scores = [1, 1, 1], [1, 1, 0], [1, 1, None], [0, 0, 0], [None] * 3
    rows = [{"id": n} for n in range(5)]
    result = evaluate(data=rows, evaluators={"e": Flaky(*scores)}, repeats=3)
    rates = [result["metrics"][f"e.ok_pass_{each}_rate"] for each in ("all", "any")]
    assert rates == [1 / 5, 3 / 5]
    assert ResultRun(result, "result").estimates == result.summary
    verdicts = {"e.ok_pass_any_rate>=60%": True, "e.pass_all_rate>=21%": False}
    assert {text: gate(result, text).passed for text in verdicts} == verdicts
    once = evaluate(data=rows[:2], evaluators={"e": Flaky(*scores)})
    assert "e.ok_pass_all_rate" not in once["metrics"]
    assert "repeats of 2 or more" in gate(once, "e.pass_all_rate>=21%").detail
