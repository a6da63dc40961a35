"""The counting, caps and storing of themes. Only a real judge can show how good they are."""

import re

import pytest
import sqlalchemy as sa

import gradewell as gw
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell.testing import Fault, ScriptedJudge
from tests.themes import REASONS, failing_run, sorter

COUNTS = [("Invented facts", 3), ("Refusals", 2), ("other", 1)]


@pytest.fixture
def judge():
    with ScriptedJudge(sorter) as server:
        yield server


def counts(explanation):
    return [(theme.name, theme.count) for theme in explanation.themes]


def rows_where(*where):
    with Store() as store:
        found = filtered_rows(StoredRun.find(store, "latest"), RowFilter(where=where, order="data"))
    return [position + 1 for position in found]


def test_each_bad_row_gets_one_theme_which_lasts_as_long_as_the_run(judge):
    result = failing_run()
    assert gw.explain(result).themes == []
    found = gw.explain(result, judge=judge.model_config)
    assert counts(found) == COUNTS
    assert [(each.share, each.rows) for each in found.themes] == [
        (3 / 6, [2, 4, 6]),
        (2 / 6, [1, 5]),
        (1 / 6, [3]),
    ]
    assert found.themes[1].examples[0].reasons == ["quality 1: It refuses to help."]
    assert gw.explain("latest") == found
    assert len(judge.requests) == found.theming.usage.calls == 7
    fenced = re.findall(r"<case-(\w+)>\nquality 1: (.*)\n</case-\1>", judge.requests[0].text)
    assert sorted(text for _, text in fenced) == sorted(filter(None, REASONS))

    assert rows_where(found.themes[0].where) == rows_where("theme=invented facts") == [2, 4, 6]
    assert rows_where("failed and theme!=Refusals") == [2, 3, 4, 6]
    with pytest.raises(gw.InputError, match=r'no theme "Refusal".*Refusals'):
        rows_where("theme=Refusal")
    with Store() as store:
        record = store.runs.find("latest")
        store.runs.delete(record)
        assert store.themes.of(record) == []
        assert store._database.scalar(sa.text("select count(*) from runs")) == 0


def test_the_cost_is_stated_first(judge, gradewell):
    failing_run()
    named = ("--judge", "scripted", "--judge-url", judge.url)
    dry = gradewell("explain", *named, "--dry-run")
    assert dry.out.startswith("Sorting 6 rows into themes takes up to 7 calls to scripted: about")
    assert not judge.requests
    done = gradewell("explain", *named, "--json")
    assert done.err.startswith(dry.out)
    assert [(each["name"], each["count"]) for each in done.json["themes"]] == COUNTS
    assert "Refusals: 2 rows (33%). It will not answer." in gradewell("explain").out
    assert len(judge.requests) == 7


def test_rows_that_fail_or_are_beyond_the_limit_are_unassigned(judge):
    def script(request):
        is_refused = "<causes-" in request.text and "It refuses" in request.text
        return {"theme": "Made up"} if is_refused else sorter(request)

    judge.script = script
    failing_run()
    *themes, rest = gw.explain("latest", judge=judge.model_config).themes
    assert [(each.name, each.share) for each in themes] == [
        ("Invented facts", 0.75),
        ("other", 0.25),
    ]
    assert (rest.name, rest.rows, rest.share) == ("unassigned", [1, 5], None)
    assert rest.description == "2 rows whose call failed (unreadable)."
    judge.script = sorter
    found = gw.explain("latest", judge=judge.model_config, max_rows=2)
    assert found.themes[-1].description == "4 rows beyond the limit on rows."
    assert sum(each.count for each in found.themes) == 6


def test_a_cap_holds_over_both_steps(judge, gradewell):
    failing_run([f"It invents fact {n}." for n in range(30)])
    named = ("explain", "--judge", "scripted", "--judge-url", judge.url, "--json")
    refused = gradewell(*named, "--token-budget", 100)
    assert (refused.code, judge.requests) == (3, [])
    assert "Naming the themes alone takes about" in refused.err
    capped = gradewell(*named, "--token-budget", 1100)
    assert (capped.code, len(judge.requests)) == (3, 10)  # of 110 tokens each
    assert [(each["count"], each["description"]) for each in capped.json["themes"]] == [
        (9, "It makes things up."),
        (21, "21 rows left at the cap."),
    ]


def test_nothing_is_stored_if_no_cause_is_named(judge):
    judge.script = Fault.error(400, "Too long.")
    failing_run()
    with pytest.raises(gw.RunStoppedError, match=r"named no themes.*Too long"):
        gw.explain("latest", judge=judge.model_config)
    assert gw.explain("latest").themes == []


def test_a_text_metrics_rows_are_described_by_their_texts_to_a_judge_that_fills_schemas(judge):
    judge.script = 5
    data = [{"query": "Capital?", "response": "Lyon", "ground_truth": "Paris"}]
    gw.evaluate(data=data, evaluators={"f1": gw.F1ScoreEvaluator()})
    assert counts(gw.explain("latest", judge=judge.model_config)) == [
        ("The script gave a score of 5.", 1)
    ]
    assert "query: Capital?\nresponse: Lyon\nexpected: Paris\n" in judge.requests[1].text


def test_the_runs_own_judge_serves_and_a_resumed_run_loses_its_themes(judge):
    judge.script = lambda request: Fault.error(400, "No.") if "late" in request.text.split() else 1
    data = [{"query": "Why?", "response": text} for text in ("early", "late")]
    evaluators = {"coherence": gw.CoherenceEvaluator(judge.model_config)}
    with pytest.warns(gw.GradewellWarning):
        result = gw.evaluate(data=data, evaluators=evaluators)
    assert [each.rows for each in gw.explain("latest", themes=True).themes] == [[1]]
    judge.script = 5
    gw.evaluate(data=data, evaluators=evaluators, resume=result.run_id, retry_errors=True)
    assert gw.explain("latest").themes == []
    with pytest.raises(gw.InputError, match="has no theme"):
        rows_where("theme=other")


def test_a_comparisons_themes_are_of_the_rows_that_got_worse(judge):
    before, after = failing_run([*REASONS[:2], *[""] * 6]), failing_run()
    gw.explain(after, judge=judge.model_config)
    found = gw.explain(before, after, judge=judge.model_config)
    assert [each.rows for each in found.themes] == [[4, 6], [5], [3]]
    assert rows_where(found.themes[0].where) == [4, 6]
    assert rows_where("theme=Invented facts") == [2, 4, 6]
    assert gw.explain(before.run_id, after.run_id).themes == found.themes
