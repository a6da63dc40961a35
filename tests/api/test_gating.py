import json
from pathlib import Path

import pytest

from gradewell import (
    BleuScoreEvaluator,
    F1ScoreEvaluator,
    GradewellWarning,
    GroundednessEvaluator,
    InputError,
    Metric,
    compare,
    evaluate,
)
from gradewell._api.gating import gate_run
from gradewell.testing import assert_gates

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")


def grade(given):
    return given if given is not None else 1 / 0


grade.metric = Metric("grade", 1, 5, threshold=3)


def cost(given):
    return given


cost.metric = Metric("cost", 1, 5, threshold=3, higher_is_better=False)


def run(scores, evaluator=grade, **options):
    rows = [{"query": f"q{n}", "given": score} for n, score in enumerate(scores)]
    return evaluate(data=rows, evaluators={evaluator.__name__: evaluator}, **options)


def exported(result):
    return json.loads(json.dumps(result))


def check(result, gate="no-regression", baseline=None):
    return gate_run(result, [gate], baseline, None).results[0]


@pytest.mark.parametrize("form", [lambda result: result, exported])
@pytest.mark.parametrize("with_context", [0, 3])
def test_rows_that_both_runs_skip_are_no_regression(judge, form, with_context):
    rows = [
        {"query": f"q{n}", "response": "Yes.", "ground_truth": "Yes."}
        | {"context": "Yes." if n < with_context else None}
        for n in range(10)
    ]
    evaluators = {"g": GroundednessEvaluator(judge.model_config), "f1": F1ScoreEvaluator()}
    before, result = (evaluate(data=rows, evaluators=evaluators) for _ in range(2))
    assert check(result, baseline=form(before)).passed
    assert check(result, "no-regression g", form(before)).passed == bool(with_context)


def test_rows_that_fail_in_both_runs_prove_nothing():
    before, result = (run([5] * 3 + [None] * 7) for _ in range(2))
    assert "only 3 of 10 rows" in check(result, baseline=before).detail


def test_failed_repeats_cannot_hide_a_regression():
    seen = set()

    def first_time_only(query):
        is_new = query not in seen
        seen.add(query)
        return 5 if is_new else 1 / 0

    first_time_only.metric, first_time_only.__name__ = grade.metric, "grade"
    before = run([5] * 20, repeats=3)
    after = run([5] * 20, first_time_only, repeats=3, concurrency=1)
    assert "went unscored on 20 rows" in check(after, baseline=before).detail
    assert any("fewer repeats" in text for text in compare(before, after).warnings)
    assert check(before, baseline=after).passed


def test_a_metric_that_an_evaluator_no_longer_gives_is_a_regression():
    def both(given):
        return {"grade": given, "cost": given}

    both.metrics, both.__name__ = (grade.metric, cost.metric), "grade"
    result = check(run([4] * 5), baseline=run([4] * 5, both))
    assert (result.passed, "no scores of grade.cost" in result.detail) == (False, True)


def test_an_exported_metric_keeps_its_name_and_pass_rate():
    result = exported(run([5, 5, 5, 1]))
    gates = ("grade>=4", "grade>4", "grade.pass_rate>=75%", "grade.pass_rate>75%")
    assert [check(result, gate).passed for gate in gates] == [True, False, True, False]


def judged(scores, passes):
    rows = [
        {f"outputs.tone.{key}": value for key, value in outputs.items()} | {"inputs.id": number}
        for number, score in enumerate(scores)
        for outputs in [
            {"tone": score, "gpt_tone": score, "tone_status": "completed", "tone_threshold": 3}
            | {"tone_passed": passes(score), "tone_result": "pass" if passes(score) else "fail"}
        ]
    ]
    return {"rows": rows, "metrics": {"tone.tone": sum(scores) / len(scores)}}


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 3), (3, 4), (4, 5)])
def test_the_direction_in_a_file_is_told_from_its_verdicts(before, after):
    for passes, verdict in ((lambda n: n <= 3, "worse"), (lambda n: n >= 3, "better")):
        files = [judged([score] * 12, passes) for score in (before, after)]
        assert compare(*files)["tone.tone"].verdict == verdict
    files = [exported(run([score] * 12, cost)) for score in (before, after)]
    assert compare(*files)["cost.cost"].verdict == "worse"


def test_errors_are_seen_in_a_file():
    assert not check(exported(run([None] * 3)), "errors<=50%").passed
    of_the_sdk = judged([4, 4], bool)
    of_the_sdk["rows"][0] = dict.fromkeys(of_the_sdk["rows"][0], float("nan"))
    assert [check(of_the_sdk, f"errors<={n}%").passed for n in (49, 50)] == [False, True]


def test_a_file_with_no_pass_rates_is_a_baseline_for_the_means():
    rows = [{"inputs.query": f"q{n}", "outputs.grade.grade": 4} for n in range(10)]
    baseline = {"rows": rows, "metrics": {"grade.grade": 4}}
    assert [check(run([n] * 10), baseline=baseline).passed for n in (4, 3)] == [True, False]


def test_numbers_named_like_errors_are_the_evaluators_own():
    def grammar(given):
        return {"errors": given, "error": 0.5}

    result = run([2, 2], grammar)
    assert [check(result, gate).passed for gate in ("grammar.errors<=0", "errors<=0")] == [
        False,
        True,
    ]


def test_a_file_is_paired_by_the_column_that_the_other_run_maps():
    def scored(order):
        rows = [{"ticket": f"t{n}", "given": n} for n in order]
        mapping = {"default": {"column_mapping": {"query": "${data.ticket}"}}}
        return evaluate(data=rows, evaluators={"grade": grade}, evaluator_config=mapping)

    Path("old.json").write_text(json.dumps(scored([1, 2, 3]) | {"run_id": None}))
    assert compare("old.json", scored([3, 1, 2])).pairing.pairs == [(2, 0), (0, 1), (1, 2)]


def test_a_weighted_score_just_under_the_line_does_not_turn_the_direction():
    before, after = judged([2.9] * 12, bool), judged([2.6] * 12, bool)
    for row in before["rows"] + after["rows"]:
        row["outputs.tone.tone_properties"] = {"plain_score": 3}
    assert compare(before, after)["tone.tone"].verdict == "changed"


def test_a_score_is_found_under_the_key_that_older_sdks_gave_it():
    rows = [{"inputs.query": f"q{n}", "outputs.bleu.bleu_score": 0.9} for n in range(10)]
    baseline = {"rows": rows, "metrics": {"bleu.bleu_score": 0.9}}
    data = [{"query": f"q{n}", "response": "no", "ground_truth": "yes"} for n in range(10)]
    result = evaluate(data=data, evaluators={"bleu": BleuScoreEvaluator()})
    assert "bleu went from 0.900 to 0.000" in check(result, baseline=baseline).detail


def test_a_gate_on_one_metric_shows_the_rows_where_that_one_fell():
    def both(given):
        return {"grade": given[0], "cost": given[1]}

    both.metrics = (grade.metric, cost.metric)
    before, after = run([[5, 1]] * 20, both), run([[1, 1]] * 10 + [[5, 2]] * 10, both)
    worst = check(after, "no-regression cost", before).worst_rows[0]
    assert (worst.position, worst.score) == (10, "both.cost 1.00 to 2.00")


def test_a_definition_is_run_from_python_and_held_to_its_gates(write_rows):
    write_rows([{"said": said, "ground_truth": "yes"} for said in ("yes", "no")])
    lines = ["data: data.jsonl", "evaluators: [f1_score]", "map: {response: said}"]
    Path("eval.yaml").write_text("\n".join([*lines, "gates: ['f1_score>=0.9']"]))
    with pytest.warns(GradewellWarning, match="f1_score>=0.9"):
        result = evaluate(config="eval.yaml", evaluators={"bleu": BleuScoreEvaluator()})
    assert result["metrics"]["f1_score.f1_score"] == result["metrics"]["bleu.bleu_score"] == 0.5
    with pytest.raises(AssertionError, match=r"f1_score>=0\.9"):
        assert_gates(result)

    mended = evaluate(config="eval.yaml", data=[{"said": "yes", "ground_truth": "yes"}])
    assert_gates(mended)
    with pytest.raises(InputError, match="config="):
        evaluate(data="eval.yaml", evaluators={"bleu": BleuScoreEvaluator()})
