"""A run that release 0.1 scored keeps its verdicts, and is never silently mixed with new ones."""

import gzip
import json
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import pytest

import gradewell as g
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from tests.promises.write_store import ROWS, STORES, TURNS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORE = Path(".gradewell/gradewell.db")
CHATS = [{"conversation": {"messages": TURNS}}]


@pytest.fixture(autouse=True)
def released_store():
    STORE.parent.mkdir()
    STORE.write_bytes(gzip.decompress((STORES / "0001.db.gz").read_bytes()))


def caveats(baseline, candidate):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        g.compare(baseline, candidate)
    return "\n".join(str(each.message) for each in caught)


def as_exported_then(gradewell, name):
    """The release's files have no description of their run."""
    gradewell("export", name, "old.json")
    result = json.loads(Path("old.json").read_text("utf-8"))
    del result["run"]
    Path("old.json").write_text(json.dumps(result))
    return "old.json"


def test_a_comparison_warns_that_a_text_metric_has_changed(gradewell):
    new = g.evaluate(data=ROWS, evaluators={"f1": g.F1ScoreEvaluator()})
    for baseline in ("judged", as_exported_then(gradewell, "judged")):
        assert "For f1, the metric version differs" in caveats(baseline, new)
    assert caveats(g.evaluate(data=ROWS, evaluators={"f1": g.F1ScoreEvaluator()}), new) == ""


def test_a_comparison_warns_of_the_rule_for_conversations_only_where_there_are_some(
    judge, gradewell
):
    def scored(rows, **options):
        grounded = g.GroundednessEvaluator(judge.model_config, **options)
        return g.evaluate(data=rows, evaluators={"grounded": grounded})

    chats = [{"conversation": {"messages": TURNS, "context": "At nine."}}]
    for baseline in ("conversation", as_exported_then(gradewell, "conversation")):
        assert "rule for conversations differ between" in caveats(baseline, scored(chats))
        assert "rule for" not in caveats(baseline, scored(chats, turns="mean"))
    assert "rule for" not in caveats("judged", scored(ROWS))


def test_a_conversation_that_passed_by_its_mean_still_does(judge, gradewell):
    chats = [{"conversation": {"messages": TURNS, "context": "At nine."}}]
    by_mean = {"e": g.GroundednessEvaluator(judge.model_config, turns="mean")}
    g.evaluate(data=chats, evaluators=by_mean, evaluation_name="mean")
    with Store() as store:
        (then,), (now,) = (
            StoredRun.find(store, n).spec.evaluators for n in ("conversation", "mean")
        )
    assert then.metrics == now.metrics
    for run in ("mean", as_exported_then(gradewell, "mean")):
        assert g.compare(run, "mean")["e.groundedness_passed"].baseline == 1


def test_a_part_scored_run_is_refused_with_the_cure(gradewell):
    with closing(sqlite3.connect(STORE)) as database, database:
        (key,) = database.execute("SELECT key FROM runs WHERE name = 'repeated'").fetchone()
        database.execute("UPDATE runs SET status = 'paused' WHERE key = ?", [key])
        database.execute("DELETE FROM results WHERE run_key = ? AND position > 5", [key])
    with pytest.raises(g.InputError, match=r"metric version of f1 has changed.*\nStart a new run"):
        g.evaluate(
            data=ROWS,
            target=lambda query: {"response": "At nine."},
            evaluators={"f1": g.F1ScoreEvaluator(), "meteor": g.MeteorScoreEvaluator()},
            repeats=2,
            resume="repeated",
        )


def test_a_run_may_change_its_rule_for_conversations_until_it_has_scored_one(judge):
    def resumed(rows):
        by_mean = {"e": g.FluencyEvaluator(judge.model_config, turns="mean")}
        first = g.evaluate(data=rows, evaluators=by_mean)
        by_worst = {"e": g.FluencyEvaluator(judge.model_config)}
        return g.evaluate(data=rows, evaluators=by_worst, resume=first.run_id)

    assert resumed(ROWS)["metrics"]["e.fluency_passed"] == 0.75
    with pytest.raises(g.InputError, match="the rule for conversations of e has changed"):
        resumed(CHATS)


def test_a_run_whose_inputs_an_upgrade_changed_is_not_blamed_on_its_mapping(judge):
    setup = {
        "data": [{"query": "When?", "other": "Where?"}],
        "target": lambda query: {"response": "At nine."},
        "evaluators": {"e": g.ViolenceEvaluator(model_config=judge.model_config)},
    }
    run = g.evaluate(**setup).run_id
    mapped = {"e": {"column_mapping": {"query": "${data.other}"}}}
    with pytest.raises(g.InputError, match="the mapping of e has changed"):
        g.evaluate(**setup, evaluator_config=mapped, resume=run)
    with closing(sqlite3.connect(STORE)) as database, database:
        rewired = "json_set(spec, '$.evaluators[0].wiring', 'without tool calls')"
        database.execute(f"UPDATE runs SET spec = {rewired} WHERE id = ?", [run])
    with pytest.raises(g.InputError, match=r"gives e other inputs.*\nFinish it with that version"):
        g.evaluate(**setup, resume=run)
