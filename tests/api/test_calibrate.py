import re

import pytest

from benchmarks import judge_accuracy
from gradewell import GradewellWarning, InputError, Metric, calibrate, evaluate
from gradewell._store import Store
from gradewell._store.labels import Label
from gradewell.testing import Fault, ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore:With .* labels?, these figures are rough")

QUALITY = Metric("grade", low=1, high=5, threshold=3)
HARM = Metric("grade", low=0, high=7, threshold=3, higher_is_better=False)


def run_of(scores, labels, metric=QUALITY, **options):
    def grade(given):
        return {"grade": given + 0, "grade_reason": f"It is a {given}."}

    if metric:
        grade.metrics = [metric]
    rows = [
        {"query": f"Question {row}", "given": score, "human": label, "user": row // 20}
        for row, (score, label) in enumerate(zip(scores, labels, strict=True))
    ]
    return evaluate(data=rows, evaluators={"grade": grade}, **options)


def check(scores, labels, metric=QUALITY, **options):
    return calibrate(run_of(scores, labels, metric), labels="human", **options)


def test_a_lenient_judge_is_corrected():
    truth = [1, 2, 3, 4] * 100
    found = check([label + 1 for label in truth], truth[:60] + [None, " "] * 170)
    assert (found.labelled, found.scored, found.drawn_at_random) == (60, 400, False)
    assert (found.mean.judge.value, found.mean.corrected.value) == pytest.approx((3.5, 2.5))
    assert (found.pass_rate.judge.value, found.pass_rate.corrected.value) == pytest.approx(
        (0.75, 0.5)
    )
    assert found.agreement.spearman == pytest.approx(1)
    assert found.agreement.balanced_accuracy == 0.75
    assert found.agreement.best_threshold.threshold == 4
    assert "The judge's 3.50 is too high." in str(found)
    assert "only if the labelled rows were drawn at random" in str(found)


@pytest.mark.parametrize(
    ("good", "bad"), [("pass", "FAIL"), ("Yes ", "no"), (True, False), ("TRUE", "false"), (1, "0")]
)
def test_verdicts_correct_the_pass_rate_only(good, bad):
    found = check([5, 4, 2, 1], [good, bad, bad, bad])
    assert (found.mean, found.pass_rate.corrected.value) == (None, 0.25)
    (row,) = found.disagreements
    assert (row.row, row.score, row.label, row.reason) == (2, 4, "fail", "It is a 4.")


def test_where_lower_is_better():
    found = check([0, 1, 6, 7] * 2, ["pass", "pass", "fail", "fail"] * 2, HARM)
    assert found.agreement.spearman > 0.8
    assert (found.agreement.kappa, found.agreement.best_threshold.threshold) == (1, 3)
    assert check([0, 1, 6], [0, 0, 1], HARM, one_means="fail").agreement.kappa == 1
    assert check([0, 1, 6], [0, 0, 1], HARM, one_means="score").pass_rate.corrected.value == 1
    assert check([0, 1, 6], [0, 5, 7], HARM).agreement.confusion.only_judge_passes == 1


@pytest.mark.parametrize(
    ("labels", "metric", "message"),
    [
        ([4, 6], QUALITY, 'row 2 has "6", which is off the scale'),
        ([4, 0], QUALITY, 'row 2 has "0", which is off the scale'),
        ([4, "maybe"], QUALITY, 'row 2 has "maybe", which is not a label'),
        ([4, "nan"], QUALITY, 'row 2 has "nan", which is not a label'),
        ([4, "1,500"], QUALITY, 'row 2 has "1,500", which is not a label'),
        ([4, "pass"], QUALITY, 'row 2 has "pass" among scores'),
        ([1, 1], QUALITY, 'row 1 has "1", which could be a verdict, or be a score'),
        (["pass", 1], QUALITY, 'row 2 has "1", which could be a verdict'),
        (["yes", "no"], HARM, 'row 1 has "yes", which could mean that the row is fine or'),
        ([0, 1], HARM, "--one-means"),
        ([None, ""], QUALITY, "has no labels yet"),
    ],
)
def test_an_unclear_label_gets_a_message(labels, metric, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check([2, 3], labels, metric)


def test_what_is_undefined_is_said_to_be():
    found = check([5] * 4, [5, "4,5", 4, 5])
    assert found.agreement.spearman is found.agreement.kappa is None
    assert "Spearman undefined: the judge gave every labelled row the same score" in str(found)
    assert "kappa undefined: people passed every row" in str(found)
    assert found.mean.corrected.value == 4.625
    assert found.pass_rate.corrected.low < 0.6


def test_a_metric_with_no_threshold_is_given_one():
    with pytest.warns(GradewellWarning, match="higher was assumed"):
        found = check([10, 20, 30, 40] * 10, ["fail", "fail", "pass", "pass"] * 10, None)
    assert found.agreement.best_threshold.threshold == 30
    assert found.agreement.undefined["kappa"] == "grade has no threshold"
    assert (found.pass_rate.judge, found.pass_rate.corrected.value) == (None, 0.5)


def test_a_true_or_false_metric():
    rows = [{"response": "a" * (row % 2), "human": row % 4 == 1} for row in range(40)]
    result = evaluate(data=rows, evaluators={"said": lambda response: {"any": bool(response)}})
    found = calibrate(result, labels="human")
    assert (found.mean.judge.value, found.mean.corrected.value) == (0.5, 0.25)
    assert found.agreement.confusion.only_judge_passes == 10


def test_a_row_without_a_score_is_left_out_and_repeats_count_once():
    with pytest.warns(GradewellWarning, match="grade failed on 1 of 3 rows"):
        result = run_of([5, "broken", 1], [4, 4, 2], repeats=2)
    with pytest.warns(GradewellWarning, match="want of a score: 1 labelled row"):
        found = calibrate(result, labels="human")
    assert (found.labelled, found.scored, found.mean.corrected.value) == (2, 2, 3)


def test_clusters_widen_the_interval():
    scores = [1 + row // 20 % 5 for row in range(200)]
    labels = [score if row % 2 else None for row, score in enumerate(scores)]
    plain, clustered = (
        calibrate(run_of(scores, labels, cluster_by=column), labels="human").mean.corrected
        for column in (None, "user")
    )
    assert clustered.high - clustered.low > 2 * (plain.high - plain.low)


def test_stored_labels():
    result = run_of([1, 2, 3, 4, 5], [None] * 5)
    with Store() as store:
        run = store.runs.find(result.run_id)
        store.labels.save(run, "grade.grade", [Label(0, 5, is_random=True), Label(4, 1)])
        store.labels.save(run, "grade.grade", [Label(0, 4, is_random=True)])
        store.labels.save(run, "grade.grade", [Label(0, 2, is_random=True, labeller="second")])
        assert [label.value for label in store.labels.of(run, "grade.grade")] == [1, 4, 2]
        with pytest.warns(GradewellWarning, match="leaves out 1 label not drawn at random"):
            found = calibrate(result.run_id)
        assert (found.labelled, found.mean.corrected.value, found.drawn_at_random) == (2, 3, True)


def test_an_exported_file_needs_no_store():
    run_of([1, 2, 4, 5], [1, 1, 4, 4], output_path="out.json")
    found = calibrate("out.json", "grade.grade", labels="human", store="nowhere")
    assert (found.mean.judge.value, found.mean.corrected.value) == (3, 2.5)


def test_the_benchmark_measures_a_judge(write_rows, capsys):
    kinds = [("BAD guess", 0), ("nine", 1)] * 20 + [("BROKEN", 1), ("unknown", None)]
    rows = [
        {
            "query": "When?",
            "context": "At nine.",
            "response": f"{text} {row}",
            "label_grounded": label,
        }
        for row, (text, label) in enumerate(kinds)
    ]
    write_rows(rows, "begin_wow.jsonl")

    def script(request):
        return Fault.refusal() if "BROKEN" in request.text else 2 if "BAD" in request.text else 5

    with (
        ScriptedJudge(script) as judge,
        pytest.warns(
            GradewellWarning, match="failed on 1 of 41 rows|Left out for want of a score: 1 "
        ),
    ):
        judge_accuracy.main(
            ["--judge", "any", "--judge-url", judge.url, "--data", ".", "--sets", "begin_wow"]
        )
    ours, overlap, _ = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:5]]
    assert ours[1:4] == ["gradewell", "40", "1"]
    assert re.fullmatch(r"1\.00 \(0\.\d\d to 1\.00\)", ours[4])
    assert (ours[5][:4], overlap[1], overlap[4][:4]) == ("100%", "Word overlap", "0.98")
