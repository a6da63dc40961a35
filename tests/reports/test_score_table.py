import numpy as np
import pytest

from gradewell import F1ScoreEvaluator, evaluate
from gradewell._reports.report import Report
from gradewell._reports.table import score_blocks
from gradewell._reports.table.score_blocks import State
from gradewell._store import Store

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_table_holds_the_rows_scores_and_is_remade_after_a_resume(any_store, monkeypatch):
    monkeypatch.setattr(score_blocks, "_BLOCK_ROWS", 70)
    broken = {3}

    def late(id):
        if id in broken:
            raise ValueError("not this one")
        return {"size": id} if id == 3 or id >= 140 else {}

    rows = [{"id": n, "response": "a b"[: 1 + n % 3], "ground_truth": "a b"} for n in range(150)]
    job = {"data": rows, "evaluators": {"f1": F1ScoreEvaluator(), "late": late}, "repeats": 2}
    result = evaluate(**job)
    with Store() as store:
        run = store.runs.find(result.run_id)
        assert store.derived.find(run, "scores/140")
        table = Report(store, run).scores
        f1 = table.column("f1", "f1_score")
        assert f1.values.ravel().tolist() == [row["outputs.f1.f1_score"] for row in result["rows"]]
        passed = [row["outputs.f1.f1_score_passed"] for row in result["rows"]]
        assert (f1.states.ravel() == State.PASSED).tolist() == passed
        sizes = table.column("late", "size").means
        assert np.isnan(sizes[:140]).all()
        assert sizes[140:].tolist() == list(range(140, 150))
        assert np.argwhere(table.steps["late"] == State.ERROR).tolist() == [[3, 0], [3, 1]]

        broken.clear()
        evaluate(**job, resume=run.id, retry_errors=True)
        assert Report(store, store.runs.find(run.id)).scores.column("late", "size").means[3] == 3
        store.runs.delete(run)
        assert store.derived.find(run, "scores/0") is None
