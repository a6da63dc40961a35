import json
from pathlib import Path

import pytest

from gradewell import CoherenceEvaluator, F1ScoreEvaluator, InputError, compare, evaluate, load_run
from gradewell.testing import assert_gates

pytestmark = pytest.mark.filterwarnings("ignore")


def rows(count=600, passing=0.9, **columns):
    """The failures lie together, at the end."""
    return [
        {"query": f"q{n}", "response": "a" if n < passing * count else "b", "ground_truth": "a"}
        | {name: value(n) for name, value in columns.items()}
        for n in range(count)
    ]


def run(data, *gates, evaluators=None, **options):
    evaluators = evaluators or {"f1": "f1_score"}
    return evaluate(data=data, evaluators=evaluators, gates=gates, **{"stop_early": True} | options)


def verdicts(result):
    return [gate.passed for gate in result.gates]


def test_a_fast_judge_is_called_for_under_a_tenth_of_the_rows(judge):
    judge.script = lambda request: 1 if "wrong-answer" in request.text else 5
    data = [
        {"query": f"q{n}", "response": "ok" if n < 4000 else "wrong-answer"} for n in range(5000)
    ]
    evaluators = {"coherence": CoherenceEvaluator(judge.model_config)}
    result = run(data, "coherence.pass_rate>=70%", evaluators=evaluators, concurrency=256)
    stop = result.early_stop
    assert (verdicts(result), result.status) == ([True], "completed")
    assert len(judge.requests) == stop.rows_scored <= 500
    assert stop.calls_saved == 5000 - stop.rows_scored
    assert sum(row["drawn"] for row in result["rows"]) == stop.rows_scored
    assert not any("outputs.coherence.error" in row for row in result["rows"])
    rate = result.summary["coherence.coherence_passed"]
    assert 0.7 < rate.low < 0.8 < rate.high
    assert (rate.method, rate.n, rate.errors) == ("confidence sequence", stop.rows_scored, 0)


def test_the_verdicts_are_the_same_later_and_other_gates_are_not_waved_through():
    gates = "f1>=0.7", "f1.pass_rate>=99%", "errors<=10%"
    result = run(rows(), *gates, output_path="result.json")
    assert result.early_stop.rows_scored < 300
    assert verdicts(result) == [True, False, True]
    assert {row.response for row in result.gates[1].worst_rows} == {"b"}
    assert load_run().gates == result.gates
    assert load_run("result.json").summary == result.summary
    for form in (result, result.run_id, "result.json"):
        assert_gates(form, gates[0], gates[2])
        with pytest.raises(AssertionError) as failure:
            assert_gates(form, gates[1])
        assert str(failure.value) == str(result.gates[1])
        with pytest.raises(AssertionError, match="do not settle this gate"):
            assert_gates(form, "f1>=0.89")
    assert load_run(where="response=a").summary["f1.f1_score"].low is None


def test_resuming_gives_the_result_of_an_unbroken_run():
    stopped = run(rows(200), "f1>=0.5")
    assert stopped.early_stop
    resumed, whole = evaluate(resume=stopped.run_id), run(rows(200), "f1>=0.5", stop_early=False)
    assert resumed.early_stop is None
    assert (resumed["rows"], resumed["run"]) == (whole["rows"], whole["run"])
    assert (resumed.summary, resumed.gates) == (whole.summary, whole.gates)


def test_a_run_that_was_cut_short_resumes_to_the_same_stop(judge):
    options = {"evaluators": {"c": CoherenceEvaluator(judge.model_config)}, "cache": False}
    paused = run(rows(), "c.pass_rate>=90%", token_budget=3000, **options)
    assert (paused.status, paused.early_stop) == ("paused", None)
    resumed = run(rows(), resume=paused.run_id, **options)
    unbroken = run(rows(), "c.pass_rate>=90%", **options)
    assert resumed.early_stop.rows_scored == unbroken.early_stop.rows_scored
    assert resumed.gates == unbroken.gates


def test_unscored_and_unreadable_rows_count_against_a_pass():
    def check(query):
        return {"ok": 1 / (int(query[1:]) % 2) > 0}

    result = run(rows(), "check.ok.pass_rate>=80%", "errors<=20%", evaluators={"check": check})
    assert result.early_stop
    assert verdicts(result) == [False, False]
    Path("bad.jsonl").write_text("".join(f"{json.dumps(row)}\n{{\n" for row in rows(300, 1)))
    result = run("bad.jsonl", "f1>=0.8", skip_bad_rows=True)
    assert result.early_stop
    assert verdicts(result) == [False]


def test_slices_clusters_and_repeats():
    data = rows(600, 0.5, half=lambda n: n // 300, user=lambda n: n // 3)
    gates = "f1.pass_all_rate>=70% where half=0", "f1>=0.3 where half=1"
    result = run(data, *gates, cluster_by="user", repeats=2)
    assert verdicts(result) == [True, False]
    assert result.early_stop.rows_scored < 300
    assert all(row.position >= 300 for row in result.gates[1].worst_rows)


@pytest.mark.parametrize(("passing", "passes"), [(0.9, True), (0.5, False)])
def test_no_regression_within_a_margin(passing, passes):
    baseline = run(rows()[::-1], stop_early=False)
    gate = "no-regression f1 within 0.15"
    early = run(rows(600, passing), gate, baseline=baseline)
    assert early.early_stop.rows_scored < 300
    assert bool(early.gates[0].worst_rows) != passes
    with pytest.raises(InputError, match=r"stopped early.*cannot be a baseline"):
        run(rows(), gate, baseline=early)
    with pytest.raises(InputError, match=r"stopped early.*cannot be compared"):
        compare(baseline, early)
    assert verdicts(early) == verdicts(evaluate(resume=early.run_id)) == [passes]


def test_an_early_verdict_says_that_the_baseline_was_scored_otherwise():
    data = rows(300)
    baseline = run(data, evaluators={"f1": F1ScoreEvaluator(threshold=0.9)}, stop_early=False)
    early = run(data, "no-regression f1 within 0.3", baseline=baseline)
    assert early.early_stop
    assert "For f1, the pass line differs between the runs" in early.gates[0].detail


def test_a_target_that_often_crashes_fails_no_regression_early_and_never_passes_it_early():
    def app(query):
        return {"answer": "a" * (1 // (int(query[1:]) % 3 > 0))}

    data, gate = rows(300, 1), "no-regression f1 within {}"
    options = {"target": app, "baseline": run(data, stop_early=False)}
    early = run(data, gate.format(0.1), **options)
    assert early.early_stop.rows_scored < 150
    assert verdicts(early) == verdicts(run(data, gate.format(0.1), stop_early=False, **options))
    assert verdicts(early) == [False]
    assert run(data, gate.format(0.9), **options).early_stop is None


def test_a_gate_that_cannot_be_settled_needs_every_row():
    assert run(rows(100), "f1>=0.5", "f1>=0.9").early_stop is None
    baseline = load_run()
    with pytest.warns(UserWarning, match='"no-regression" needs every row'):
        assert run(rows(100), "f1>=0.5", baseline=baseline).early_stop is None
    with pytest.raises(InputError, match="needs a gate"):
        run(rows(100))


def mostly_true(query):
    return -1000 if query in ("q7", "q150") else True


@pytest.mark.parametrize(
    "gate", ["check>=0.5", "check>=0.5 where ground_truth=a", "no-regression check within 0.5"]
)
def test_true_on_the_rows_so_far_does_not_bound_a_mean(gate):
    options = {"evaluators": {"check": mostly_true}}
    if gate.startswith("no-regression"):
        always = {"check": lambda query: True}
        options["baseline"] = run(rows(300), evaluators=always, stop_early=False)
    result, whole = (run(rows(300), gate, stop_early=each, **options) for each in (True, False))
    assert result.early_stop is None
    assert verdicts(result) == verdicts(whole) == [False]
    assert result.gates[0].detail == whole.gates[0].detail + (
        " It needed every row, as check declares no range. To stop early, gate on "
        "check.pass_rate, or declare a Metric with low and high."
    )


@pytest.mark.parametrize("check", [mostly_true, lambda query: query != "q7"])
def test_an_undeclared_pass_rate_is_settled_early_and_its_mean_is_not(check):
    result = run(rows(300), "check.pass_rate>=50%", evaluators={"check": check})
    assert result.early_stop.rows_scored < 100
    with pytest.raises(AssertionError, match="do not settle this gate"):
        assert_gates(result, "check>=0.5")
    assert verdicts(result) == verdicts(evaluate(resume=result.run_id, evaluators={"check": check}))
    assert verdicts(result) == [True]


def test_every_report_says_that_it_stopped(gradewell):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows())))
    files = "out.html", "out.md", "out.xml"
    outputs = [part for file in files for part in ("-o", file)]
    done = gradewell(
        "run",
        "rows.jsonl",
        "-e",
        "f1_score",
        "--gate",
        "f1_score>=0.5",
        "--stop-early",
        "--by",
        "response",
        *outputs,
    )
    said = str(load_run().early_stop)
    assert "of 600 rows, drawn at random. That saved" in said
    assert done.code == 0
    assert all(said in text for text in (done.out, *(Path(file).read_text() for file in files)))
    assert 'failures="0" errors="0"' in Path("out.xml").read_text()
    checked = gradewell("check", "--json")
    assert (checked.code, checked.json["early_stop"]["rows_total"]) == (0, 600)
    Path("eval.yaml").write_text(
        "data: rows.jsonl\nevaluators: [f1_score]\ngates: [f1_score<=0.5]\nstop_early: true"
    )
    assert gradewell("run", "eval.yaml").code == 1
    assert load_run().early_stop
