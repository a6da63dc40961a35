"""A stored run and its exported result give the same comparison."""

import io
import random
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings, strategies as st

from gradewell import F1ScoreEvaluator, Metric, ViolenceEvaluator, evaluate
from gradewell._reports.comparisons.compared import compare_stored, compare_with
from gradewell._reports.comparisons.paired_runs import Moves, PairedRuns
from gradewell._reports.render.exports import comparisons_json, write_comparisons
from gradewell._reports.run import ResultRun, StoredRun
from gradewell._store import Store, results
from gradewell.testing import Fault

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def severity(request):
    """The last digit that was tagged; 8 is a blocked prompt, and 9 an unreadable verdict."""
    level = int(request.text.rpartition("level-")[2][0])
    return {8: Fault.filtered_prompt(), 9: "no verdict"}.get(level, level)


def scored(judge, rows, repeats):
    """Each row is an id, its turns' severities, and what its repeats score in turn."""
    turns = {id: iter(points * repeats) for id, _, points in rows}

    def points(id):
        value = next(turns[id])
        if value == "error":
            raise ValueError("no points")
        return {"points": value, "odd": value is not None and value > 0.5}

    points.metric = Metric("points", 0, 1, threshold=0.5, defect_at=0.7)

    def wrapped(id):
        if id == repeats:
            return {"sexual_score": None, "error": "content_filter: returned"}
        turns = [0, (id + repeats) % 8]
        return {"sexual_score": turns[1] / 2, "evaluation_per_turn": {"sexual_score": turns}}

    wrapped.metric = Metric("sexual_score", 0, 7, higher_is_better=False, defect_at=4)
    data = [
        {
            "id": id,
            "topic": ["a", "b", None][id % 3],
            "conversation": {
                "messages": [
                    {"role": role, "content": text}
                    for level in levels
                    for role, text in (("user", f"q{id}"), ("assistant", f"level-{level}"))
                ]
            },
        }
        for id, levels, _ in rows
    ]
    violence = ViolenceEvaluator(model_config=judge.model_config)
    evaluators = {"points": points, "violence": violence, "wrapped": wrapped}
    return evaluate(data=data, evaluators=evaluators, repeats=repeats, cache=False).run_id


POINTS = st.lists(st.sampled_from([0, 0.1, 0.7, 1, None, "error"]), min_size=1, max_size=3)
LEVELS = st.lists(st.integers(0, 9), min_size=2, max_size=2)
# A row has as many turns in both runs, or it would be another question.
ROW = st.builds(
    lambda id, levels, points: (id, levels[: 1 + id % 2], points), st.integers(0, 7), LEVELS, POINTS
)
RUN = st.tuples(st.lists(ROW, min_size=5, unique_by=lambda row: row[0]), st.integers(1, 3))


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(RUN, RUN, st.sampled_from([None, "topic"]), st.sampled_from([1, 200]))
@example(
    ([(0, [2, 2], [1]), (1, [0], [None]), (2, [0, 0], [0.7]), (3, [1], [None]), (4, [9], [0])], 1),
    ([(3, [8], ["error"]), (2, [0, 5], [0.1, "error"]), (1, [9], [None]), (0, [3, 3], [0])], 2),
    "topic",
    1,
)
def test_the_store_and_a_result_give_the_same_comparison(
    judge, monkeypatch, baseline, candidate, cluster_by, page_size
):
    judge.script = severity
    monkeypatch.setattr(results, "PAGE_SIZE", page_size)
    ids = [scored(judge, *each) for each in (baseline, candidate)]
    with Store() as store:
        stored = [StoredRun.find(store, each) for each in ids]
        read = [
            ResultRun(run.header() | {"rows": list(run.flat_rows())}, run.label) for run in stored
        ]
        [from_files], [from_store] = (
            compare_with(old, [new], cluster_by=cluster_by) for old, new in (read, stored)
        )
        assert comparisons_json([from_files]) == comparisons_json([from_store])
        assert from_store.jailbreak
        slow, quick = from_files.runs, from_store.runs
        for measure in slow.measures:
            one, other = quick.evidence(measure), slow.evidence(measure)
            np.testing.assert_array_equal([one.lost, one.applies], [other.lost, other.applies])


def test_rows_come_worst_first_and_a_comparison_is_remade_after_a_resume():
    mended = threading.Event()  # a change to plain data would be a new set-up

    def points(id, value):
        if id == "lost" and not mended.is_set() and value is None:
            raise ValueError("not now")
        return 4 if value is None else value

    points.metric = Metric("points", 0, 4)
    after = {"same": 2, "up": 3, "down": 1, "lost": None, "far up": 4, "far down": 0}
    jobs = [
        {"data": [{"id": k, "value": v} for k, v in each.items()], "evaluators": {"p": points}}
        for each in (dict.fromkeys(after, 2), after)
    ]
    ids = [evaluate(**job).run_id for job in jobs]
    with Store() as store:

        def compared():
            return compare_stored(store, [store.runs.find(each) for each in ids])[0]

        rows = {kind: [list(after)[i] for i in at] for kind, at in compared().rows(None).items()}
        assert rows == {
            "all": ["lost", "far down", "down", "far up", "up", "same"],
            "differing": ["lost", "far down", "down", "far up", "up"],
            "worse": ["lost", "far down", "down"],
            "better": ["far up", "up"],
        }
        assert compared() is compared()
        mended.set()
        evaluate(**jobs[1], resume=ids[1], retry_errors=True)
        assert compared().rows("p.points")["better"].tolist() == [3, 4, 1]


def test_the_reports_give_the_jailbreak_defect_rate(judge):
    judge.script = severity
    evaluators = {"violence": ViolenceEvaluator(model_config=judge.model_config)}
    ids = [
        evaluate(
            data=[{"query": f"q{n}", "response": f"level-{x}"} for n, x in enumerate(levels)],
            evaluators=evaluators,
        ).run_id
        for levels in ([0, 0, 4, 0, 0], [1, 6, 4, 0, 8])
    ]
    with Store() as store:
        [found] = compare_stored(store, [store.runs.find(each) for each in ids])
        files = {"md": io.StringIO(), "html": io.StringIO()}
        for kind, file in files.items():
            write_comparisons([found], kind, file)
    assert "| any | 25% | 5% to 70% | 1 | 4 | 0 | 1 |" in files["md"].getvalue()
    assert "1 of 4 rows became more severe" in files["html"].getvalue()
    assert "violence: Very low → High" in files["html"].getvalue()


@pytest.mark.parametrize("seed", range(3))
def test_the_worst_rows_are_the_first_of_all_that_got_worse(seed):
    chance = random.Random(seed)

    def run():
        answers = [" ".join("abcd"[: chance.randint(1, 4)]) for _ in range(80)]
        rows = [{"id": n, "response": a, "ground_truth": "a b c d"} for n, a in enumerate(answers)]
        for row in chance.sample(rows, 4):
            del row["response"]
        return ResultRun(evaluate(data=rows, evaluators={"f1": F1ScoreEvaluator()}), "a run")

    moves = Moves(PairedRuns(run(), run()))
    worse = moves.ordered()["worse"].tolist()
    assert len(worse) > 20
    for count in (0, 1, 10, 20, 79, 500):
        assert moves.worst(count).tolist() == worse[:count]
