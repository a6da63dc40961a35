"""`traces:SERVICE` as the data of a run."""

import json
import re
import time
from pathlib import Path

import pytest

from gradewell import GradewellError, RelevanceEvaluator, evaluate
from gradewell._store import Store
from gradewell.testing import row_tests
from tests.traffic import asked_in, chat, receive

MARCH = 1_772_323_200  # 2026-03-01T00:00Z
NINE = {"type": "string_check", "operation": "like", "reference": "nine"}
NINE |= {"input": "{{sample.output_text}}"}


@pytest.fixture
def store():
    with Store() as store:
        store.traces.add(chat(n, at=MARCH + n * 3600, session=f"s{n % 2}") for n in range(4))
        store.traces.add([chat(4, "BAD"), chat(5, service="a/b?c")])
        yield store


def asked(store, data, **options):
    result = evaluate(data=data, evaluators={"nine": NINE}, **options)
    return asked_in(store, store.runs.find(result.run_id))


def test_a_window_and_the_usual_options_pick_traces(store):
    assert asked(store, "traces:bot") == [0, 1, 2, 3, 4]
    assert asked(store, "traces:bot?since=24h") == [4]
    assert asked(store, "traces:bot?until=1h") == [0, 1, 2, 3]
    assert asked(store, "traces:bot?since=2026-03-01T02:00+01:00&until=2026-03-01T03:00") == [1, 2]
    assert asked(store, "traces:bot", where="session_id=s1", limit=1) == [1]
    assert asked(store, "traces:bot", sample=2) == [2, 3]
    assert asked(store, "traces:a/b%3Fc") == [5]


def test_a_session_is_one_conversation(store, judge):
    evaluators = {"relevance": RelevanceEvaluator(judge.model_config)}
    result = evaluate(data="traces:bot?by=session", evaluators=evaluators)
    rows = store.datasets.rows(store.runs.find(result.run_id).dataset_key)
    turns = [re.findall(r"Question (\d)", json.dumps(row["conversation"])) for row in rows]
    assert turns == [["0", "2"], ["1", "3"], ["4"]]
    assert result["metrics"]["relevance.relevance"] == 4


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("traces:bott", 'There is no service "bott". Did you mean "bot"? The services, with'),
        ("traces:", "with their traces: a/b?c (1), bot (5)."),
        ("traces:bot?until=2020-01-01", "That service's are from 2026-03-01T00:00:00Z to "),
        ("traces:bot?sample=5", 'has no option "sample". The options are since, until and by.'),
        ("traces:bot?since=24", "since must be a time ago, such as 30m, 24h or 7d, or an ISO"),
        ("traces:bot?since=1h&until=2h", "since=1h must be earlier than until=2h."),
        ("traces:bot?since=1h&since=2h", "give since one value."),
        ("traces:bot?by=user", 'by must be "trace" or "session", not "user".'),
    ],
)
def test_a_faulty_reference_is_refused(store, data, problem):
    with pytest.raises(GradewellError, match=re.escape(problem)):
        asked(store, data)


def test_a_run_resumes_on_its_own_rows_whatever_became_of_the_traces(store, judge):
    call = {"data": "traces:bot", "sample": 4, "concurrency": 1}
    call["evaluators"] = {"relevance": RelevanceEvaluator(judge.model_config)}
    with pytest.warns(match="token_budget"):
        paused = store.runs.find(evaluate(**call, token_budget=1).run_id)
    assert paused.status == "paused"
    store.traces.delete(service="bot")
    store.traces.add([chat(9)])
    result = evaluate(**call, resume=paused.id)
    assert [row["inputs.query"] for row in result["rows"]] == [
        f"Question {n}?" for n in asked_in(store, paused)
    ]
    assert (store.runs.find(paused.id).status, len(judge.requests)) == ("completed", 4)


def test_the_command_line_takes_traces(store, gradewell):
    Path("eval").mkdir()
    Path("eval/eval.yaml").write_text(
        json.dumps({"data": "traces:bot?since=1d", "evaluators": {"nine": NINE}})
    )
    assert gradewell("run", "eval/eval.yaml", "--dry-run", "--json").json["rows"] == 1
    assert gradewell("run", "eval/eval.yaml", "--json").json["metrics"]["nine.score"] == 0
    added = gradewell("datasets", "add", "live", "traces:bot", "--where", "session_id=s0")
    assert added.out == "Added live@1\n"
    assert asked(store, "live") == [0, 2]
    gradewell("datasets", "add", "live", "traces:bot?since=1d", "--append")
    assert asked(store, "live") == [0, 2, 4]
    assert store.library.find("dataset", "live").note == "From traces:bot?since=1d"
    nowhere = gradewell("run", "traces:bot", "-e", "f1_score", "--store", "elsewhere")
    assert (nowhere.code, "There are no traces yet" in nowhere.err) == (2, True)


def test_row_tests_keep_to_the_traces_that_were_collected(store, request, tmp_path_factory):
    test = row_tests(data="traces:bot", evaluators={"nine": NINE})
    assert test.pytestmark[0].args[1] == ["0", "1", "2", "3", "4"]
    receive(store, time.time(), chat(6, at=time.time()))
    test("0", request, tmp_path_factory)
    assert asked_in(store, store.runs.find("latest")) == [0, 1, 2, 3, 4]
