"""A label belongs to a row's content and a metric, whichever run it was given in."""

import io
from pathlib import Path

import pytest

from gradewell import (
    AzureOpenAIStringCheckGrader,
    GradewellWarning,
    InputError,
    Metric,
    calibrate,
    evaluate,
)
from gradewell._reports.calibration.review import Labelling
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell._store.archive import archive_of, restore
from gradewell._store.labels import Label

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

ROWS = [
    {"id": n, "query": f"Q{n}", "context": f"C{n}", "response": f"R{n}", "policy": "p", "day": 1}
    for n in range(40)
]


def truth(response):
    return 1 + int(response.strip("R!")) % 5


def judge_of(score=truth, high=5, threshold=3, name="quality"):
    def judge(response, policy):
        return {name: score(response)}

    judge.metrics = [Metric(name, low=1, high=high, threshold=threshold)]
    return judge


def run_of(rows=ROWS, judge=None, name="judge", mapping=None, **options):
    config = {name: {"column_mapping": mapping}} if mapping else None
    evaluators = {name: judge or judge_of()}
    return evaluate(data=rows, evaluators=evaluators, evaluator_config=config, **options).run_id


def labelling(store, run):
    scored = StoredRun.find(store, run)
    return Labelling(scored, scored.measures[0].key)


def label(run, count=20, who="", value=None):
    """The first rows of the random sample get their true scores."""
    with Store() as store:
        each = labelling(store, run)
        views = StoredRun.find(store, run).views(each.sample[:count])
        each.save(
            [
                Label(v.position, value or truth(v.response.text), is_random=True, labeller=who)
                for v in views
            ]
        )
    return run


def labels_of(run):
    with Store() as store:
        return labelling(store, run).labels


def changed(**values):
    return [row | {key: f"{row[key]}{end}" for key, end in values.items()} for row in ROWS]


def renamed(**names):
    return [{names.get(key, key): value for key, value in row.items()} for row in ROWS]


def echo(query):
    return {"response": query.replace("Q", "R"), "trace": "abc"}


@pytest.mark.parametrize(
    "later",
    [
        {"rows": ROWS[::-1], "name": "another"},
        {"rows": [row | {"id": 99 - row["id"], "day": 2, "new": "x"} for row in ROWS]},
        {"rows": renamed(query="question", response="answer")},
        {"rows": renamed(response="text"), "mapping": {"response": "${data.text}"}},
        {"rows": changed(response="!"), "target": echo, "repeats": 2},
        {"judge": judge_of(lambda response: truth(response), threshold=4)},
    ],
)
def test_labels_carry_over_to_the_same_content(later):
    label(run_of())
    found = calibrate(run_of(**later))
    assert (found.labelled, found.carried_over, found.drawn_at_random) == (20, 20, True)
    assert found.agreement.weighted_kappa == 1


@pytest.mark.parametrize(
    "later",
    [
        {"rows": changed(response="!")},
        {"rows": changed(query="?")},
        {"rows": changed(context=".")},
        {"rows": changed(policy="2")},
        {"target": lambda query: {"response": query.replace("Q", "R") + "!"}},
        {
            "rows": [row | {"other": row["response"] + "!"} for row in ROWS],
            "mapping": {"response": "${data.other}"},
        },
        {"judge": judge_of(name="tone")},
        {"judge": judge_of(high=10)},
    ],
)
def test_labels_never_carry_over_to_anything_else(later):
    label(run_of())
    assert labels_of(run_of(**later)) == []


def test_a_grader_knows_its_rows_by_what_its_templates_read():
    grader = AzureOpenAIStringCheckGrader(
        name="s", input="{{sample.output_text}}", reference="{{item.policy}}", operation="eq"
    )
    label(run_of(judge=grader, target=echo), value=1)
    traced = run_of(changed(day="0"), grader, target=lambda query: echo(query) | {"trace": "d"})
    assert len(labels_of(traced)) == 20
    assert labels_of(run_of(changed(policy="2"), grader, target=echo)) == []


def test_an_evaluator_with_inputs_of_its_own_names():
    def judge(article, summary):
        return {"quality": len(article + summary)}

    names = {"query": "article", "response": "summary", "context": "region"}
    label(run_of(rows := renamed(**names), judge), value=1)
    rows = [row | {"region": "", "summary": "new"} for row in rows[:10]] + rows[10:]
    assert (
        {each.position for each in labels_of(run_of(rows, judge))}
        == {
            each.position
            for each in labels_of(run_of(renamed(**names), judge))
            if each.position >= 10
        }
        != set()
    )


def test_a_bare_score_is_known_by_its_evaluators_name_or_its_code():
    label(run_of(judge=judge_of(name="score"), name="tone"))
    other = judge_of(lambda response: 3, name="score")
    assert len(labels_of(run_of(judge=other, name="tone"))) == 20
    assert len(labels_of(run_of(judge=judge_of(name="score"), name="renamed"))) == 20
    assert labels_of(run_of(judge=other, name="accuracy")) == []


@pytest.mark.parametrize("name", ["grade", "rating", "verdict"])
def test_two_evaluators_do_not_share_labels_by_a_name_that_says_nothing(name):
    label(run_of(judge=judge_of(name=name), name="accuracy"))
    other = judge_of(lambda response: 3, threshold=2, name=name)
    assert not labels_of(run_of(judge=other, name="politeness"))
    assert len(labels_of(run_of(judge=other, name="accuracy"))) == 20


def test_no_other_threshold_is_named_for_a_tie():
    run = label(run_of(judge=judge_of(lambda response: 5 if truth(response) >= 3 else 1)))
    assert calibrate(run).agreement.best_threshold.threshold == 3


def test_a_draw_stays_random_only_for_rows_that_were_in_it():
    drawn = {each.position for each in labels_of(label(run_of()))}
    subset = calibrate(run_of(ROWS[:25]))
    assert (subset.labelled, subset.drawn_at_random) == (sum(at < 25 for at in drawn), True)
    half = run_of(ROWS[:25] + changed(response="!")[25:])
    found = calibrate(half)
    assert (found.labelled, found.drawn_at_random) == (subset.labelled, False)
    assert (found.mean, found.pass_rate, found.agreement.kappa) == (None, None, 1)
    assert "15 scored rows had no equal chance" in found.warnings[0]
    assert calibrate(label(half, 10)).drawn_at_random


def test_a_label_counts_once_among_copies_of_its_row():
    label(run_of(ROWS[:10] * 3), 12)
    assert calibrate(run_of(ROWS[9::-1] * 3)).labelled == 12
    more = calibrate(run_of(ROWS[:10] * 4))
    assert (more.labelled, more.drawn_at_random) == (12, False)


def test_labels_outlive_their_run_until_they_are_forgotten(any_store):
    first = label(run_of())
    with Store() as store:
        store.runs.delete(store.runs.find(first))
        whole, part = run_of(), run_of(ROWS[:25])
        assert calibrate(whole).drawn_at_random
        count = len(labels_of(part))
        assert labelling(store, part).forget() == count
        assert (labels_of(part), len(labels_of(whole))) == ([], 20 - count)


def test_a_run_from_another_store_gets_the_labels_that_are_here():
    label(run_of())
    with Store("theirs") as theirs, Store() as ours:
        run = theirs.runs.find(run_of(ROWS[::-1], store="theirs"))
        restore(ours, io.BytesIO(b"".join(archive_of(theirs, run))))
    assert calibrate(run.id).carried_over == 20


def test_each_persons_newest_label_counts_in_every_run():
    first, second = label(run_of(), 3, "A", 1), run_of(ROWS[::-1])
    label(second, 3, "B", 2)
    label(second, 3, "A", 3)
    for run in (first, second):
        assert [(x.labeller, x.value) for x in labels_of(run)] == [("B", 2)] * 3 + [("A", 3)] * 3


def file_of(text):
    Path("labels.csv").write_text(text, encoding="utf-8")
    return "labels.csv"


def test_a_plain_file_of_ids_and_labels():
    run = run_of(ROWS[::-1])
    file = file_of("ID;Label;note\n0;fail;\n4.0;pass;\n3;fail;too long\n7;;\n77;pass;\n")
    with pytest.warns(GradewellWarning, match='1 label of labels.csv, such as that of ID "77"'):
        found = calibrate(run, labels=file)
    assert (found.labelled, found.drawn_at_random) == (3, False)
    assert [(each.response, each.note) for each in found.disagreements] == [("R3", "too long")]
    assert [each.position for each in labels_of(run_of())] == [0, 4, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n1,4\n1,5\n", 'labels.csv has id "1" twice'),
        ("day,label\n1,4\n", 'has day "1" twice'),
        ("id,label\nx,4\n", 'none of the rows of labels.csv, such as id "x"'),
        ("id,label\n5,9\n", 'id "5" has "9", which is off the scale'),
        ("key,label\n5,4\n", "nor a column of ids"),
        ("id,grade\n5,4\n", 'no column "label"'),
        ("id,response,label\n5,R6,4\n", 'id "5" has another response'),
    ],
)
def test_an_unclear_file_is_refused_and_nothing_is_stored(text, message):
    run = run_of()
    with pytest.raises(InputError, match=message):
        calibrate(run, labels=file_of(text))
    assert labels_of(run) == []


def test_two_judges_are_compared_on_the_rows_that_both_scored():
    lenient = run_of(judge=judge_of(lambda response: min(truth(response) + 2, 5), threshold=3))
    exact = label(run_of(ROWS[:4:-1], name="exact", evaluation_name="exact"), 35)
    found = calibrate([lenient, exact])
    assert found.labelled == 35
    assert found.baseline.agreement.balanced_accuracy == 0.5
    assert found.candidate.agreement.balanced_accuracy == 1
    gain = found.differences["balanced_accuracy"]
    assert 0.25 < gain.low < gain.value == 0.5 <= gain.high
    assert "The judge of exact passes and fails rows more as people do." in str(found)
    assert calibrate([exact, lenient]).differences["balanced_accuracy"].value == -0.5
    assert "cannot tell which judge" in str(calibrate([exact, exact]))
    with pytest.raises(InputError, match="No labelled row was scored in both"):
        calibrate([exact, run_of(changed(response="!"))])


def test_two_pass_lines_are_held_to_the_same_verdicts_of_people():
    rows = [row | {"human": truth(row["response"])} for row in ROWS]
    runs = [evaluate(data=rows, evaluators={"j": judge_of(threshold=line)}) for line in (3, 5)]
    found = calibrate(runs, labels="human")
    assert found.differences["spearman"].value == 0
    assert found.differences["balanced_accuracy"].value == pytest.approx(-1 / 3)
    with pytest.raises(InputError, match=r"write calibrate\(\[first, second\]\)"):
        calibrate(*runs)
