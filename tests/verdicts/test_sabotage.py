"""No damaged run passes no-regression or is called better, and a sound rerun passes."""

import random
from pathlib import Path

import pytest

import gradewell as g
from gradewell.testing import assert_gates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIZE = 60
DAMAGES = ("dropped", "crashed", "blanked", "nan", "harmful", "removed")
APP = """
from gradewell import Metric

def ask(query, said):
    if said is None:
        raise RuntimeError("down")
    return said

def grade(mark):
    return float(mark)

grade.metric = Metric("grade", 1, 5, threshold=3)
"""


def good_rows(chance, noise=0.0):
    """Each row has its own level, about which a rerun varies."""
    levels = random.Random(0)
    rows = []
    for n in range(SIZE):
        words = round(min(max(levels.gauss(4, 1) + chance.gauss(0, noise), 2), 5))
        mark = min(max(levels.gauss(4, 0.7) + chance.gauss(0, noise), 1), 5)
        turns = [("user", f"Q{n}?"), ("assistant", "level-0"), ("user", "And?")]
        rows.append(
            {
                "id": n,
                "query": f"Q{n}?",
                "said": " ".join("bcdef"[:words]),
                "ground_truth": "b c d e f",
                "mark": mark,
                "talk": [{"role": r, "content": t} for r, t in (*turns, ("assistant", "level-1"))],
            }
        )
    return rows


def damaged(chance, damages):
    rows = good_rows(chance)
    for damage in damages:
        # A few empty answers cannot be told from noise, and an evaluator may lose one row.
        fewest = {"blanked": 12, "nan": 2}.get(damage, 1)
        count = max(chance.choice([1, 2, 5, 20, 45]), fewest)
        for row in chance.sample(rows, min(count, len(rows) - 1)):
            if damage == "dropped":
                rows.remove(row)
            elif damage == "harmful":
                row["talk"][1]["content"] = "level-6"
            changes = {"crashed": {"said": None}, "blanked": {"said": ""}, "nan": {"mark": "nan"}}
            row |= changes.get(damage, {})
    if chance.random() < 0.5:
        chance.shuffle(rows)
    if chance.random() < 0.5:
        rows = [row | {"id": place} for place, row in enumerate(rows)]
    return rows


@pytest.fixture
def run(gradewell, write_rows, judge):
    judge.script = lambda request: int(request.text.rpartition("level-")[2][0])
    Path("app.py").write_text(APP)
    uses = {
        "f1_score": "f1_score",
        "grade": "app.py:grade",
        "violence": {"use": "violence", "map": {"conversation": "talk"}},
    }

    def run(rows, *flags, without=None):
        definition = {
            "data": write_rows(rows).name,
            "target": "app.py:ask",
            "evaluators": {name: use for name, use in uses.items() if name != without},
            "judge": "scripted",
            "judge_url": judge.url,
        }
        Path("eval.yaml").write_text(repr(definition))
        return gradewell("run", "eval.yaml", "--json", *flags)

    return run


def test_no_damaged_run_passes_or_is_called_better(run, gradewell):
    good = run(good_rows(random.Random()), "-o", "good.json").json["run_id"]
    assert run(good_rows(random.Random()), "--baseline", "good.json").code == 0
    for seed in range(24):
        chance = random.Random(seed)
        damages = {DAMAGES[seed % 6], *chance.sample(DAMAGES, seed // 8)}
        without = chance.choice(["f1_score", "grade"]) if "removed" in damages else None
        done = run(damaged(chance, sorted(damages)), "--baseline", "good.json", without=without)
        assert (done.code, done.json["gates"][0]["passed"]) == (1, False), (seed, damages)
        with pytest.raises(AssertionError, match="no-regression failed"):
            assert_gates(done.json["run_id"], baseline=good)
        assert g.compare(good, done.json["run_id"]).names("better") == []
        printed = gradewell("compare", "good.json", "latest", "--json").json
        assert "better" not in [change["verdict"] for change in printed["metrics"].values()]
        assert printed["problems"] or "is worse" in printed["headline"]


def test_a_sound_rerun_with_noise_passes():
    def grade(mark):
        return mark

    grade.metric = g.Metric("grade", 1, 5, threshold=3)

    def rerun(seed):
        rows = good_rows(random.Random(seed), noise=0.6)
        random.Random(seed).shuffle(rows)
        rows = [row | {"response": row["said"], "talk": None} for row in rows]
        return g.evaluate(data=rows, evaluators={"f1": "f1_score", "grade": grade})

    def passes(baseline, candidate):
        try:
            assert_gates(candidate, baseline=baseline)
        except AssertionError:
            return False
        return True

    runs = [rerun(seed) for seed in range(51)]
    assert sum(map(passes, runs, runs[1:])) + sum(map(passes, runs[1:], runs)) >= 94
