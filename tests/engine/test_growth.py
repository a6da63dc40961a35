"""Bounds on work in flight and on outputs, shown by counting, with the limits scaled down."""

import asyncio
import csv
import json
from pathlib import Path

import pytest

from gradewell import (
    CoherenceEvaluator,
    F1ScoreEvaluator,
    IntentResolutionEvaluator,
    evaluate,
)
from gradewell._core import batching
from gradewell._data import conversation
from gradewell._engine.executor import LocalExecutor
from gradewell._reports.render import records
from gradewell._store import Store
from gradewell._store.database import Database
from gradewell._store.results import Results

LARGE = "word " * 2000  # 10 kB
BATCH, WINDOW = 25_000, 45_000


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(batching, "BATCH_BYTES", BATCH)
    monkeypatch.setattr(batching, "WINDOW_BYTES", WINDOW)


class SlowCheck:
    """Counts the rows that are between their first step and the end of their scoring."""

    def __init__(self):
        self.open, self.peak = set(), 0

    def begin(self, query):
        self.open.add(query)
        self.peak = max(self.peak, len(self.open))

    async def __call__(self, query, response):
        self.begin(query)
        await asyncio.sleep(0.02)
        self.open.remove(query)
        return len(response)


def questions(count, **values):
    return [{"query": f"Why {n}?", **values} for n in range(count)]


def chat(turns):
    roles = enumerate(("user", "assistant") * turns)
    return {"messages": [{"role": role, "content": f"Line {n}. " * 20} for n, role in roles]}


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(("response", "most"), [(LARGE, 5), (LARGE * 10, 1)], ids=["10kB", "100kB"])
def test_large_rows_are_in_flight_only_a_few_at_a_time(response, most):
    check = SlowCheck()
    result = evaluate(
        data=questions(20, response=response), evaluators={"size": check}, concurrency=100
    )
    assert list(result["metrics"].values()) == [len(response)]
    assert 0 < check.peak <= most


@pytest.mark.usefixtures("small_limits")
def test_a_target_waits_while_its_large_answers_are_unscored():
    check = SlowCheck()

    async def target(query):
        check.begin(query)
        return LARGE

    first = evaluate(data=questions(40), target=target, evaluators={"size": check}, concurrency=100)
    assert list(first["metrics"].values()) == [len(LARGE)]
    assert check.peak <= 5 + 5  # the first calls, whose size nobody knows, and a full window
    again = SlowCheck()
    evaluate(data=f"run:{first.run_id}", evaluators={"size": again}, concurrency=100)
    assert 0 < again.peak <= 5


@pytest.mark.parametrize("in_data", [True, False], ids=["in the data", "from a target"])
def test_each_batch_that_is_scored_written_or_read_is_bounded(any_store, monkeypatch, in_data):
    monkeypatch.setattr(batching, "BATCH_BYTES", BATCH)
    seen = {}

    def count_large_texts(owner, name, moved):
        original = getattr(owner, name)

        def counting(self, *given, **named):
            result = original(self, *given, **named)
            seen.setdefault(name, []).append(str(moved(given, result)).count(LARGE))
            return result

        monkeypatch.setattr(owner, name, counting)

    count_large_texts(LocalExecutor, "_score_batch", lambda given, _: given[0])
    count_large_texts(Results, "save", lambda given, _: given[2])
    count_large_texts(Database, "rows", lambda _, found: [tuple(each) for each in found])

    async def target(query):
        return LARGE

    data = questions(30, ground_truth="word", **({"response": LARGE} if in_data else {}))
    evaluators = {"f1": F1ScoreEvaluator()}
    options = {"target": None if in_data else target, "concurrency": 30}
    run = evaluate(data=data, evaluators=evaluators, output_path="a.html", **options).run_id
    evaluate(data=f"run:{run}", evaluators=evaluators, output_path="b.csv")
    with Store() as store:
        scattered, found = [*range(29, 0, -2), 3], store.runs.find(run)
        assert [row.position for row in store.results.rows(found, scattered)] == scattered
        assert [at for at, _ in store.results.outcomes(found, range(30))] == list(range(30))
    largest = {name: max(counts) for name, counts in seen.items()}
    assert largest["_score_batch"] in (1, 2, 3)  # the third passes the limit
    assert largest["save"] in ((0,) if in_data else (1, 2, 3))
    assert largest["rows"] == 3


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("kind", [CoherenceEvaluator, IntentResolutionEvaluator])
def test_the_turns_of_all_conversations_share_one_window(judge, kind):
    judge.latency = 0.01
    data = [{"conversation": chat(turns)} for turns in (25, 26, 27)]
    assert WINDOW / 5 < len(json.dumps(chat(25), separators=",:")) < WINDOW / 4
    evaluate(data=data, evaluators={"e": kind(judge.model_config)}, cache=False)
    assert len(judge.requests) == 78
    assert judge.peak_in_flight <= 5


def test_a_turn_is_made_only_when_it_is_used(monkeypatch):
    made, make = [], conversation.Turn
    monkeypatch.setattr(conversation, "Turn", lambda *given: made.append(1) or make(*given))
    assert len(conversation.turns_of(chat(50))) == len(conversation.whole_turns_of(chat(50))) == 50
    assert conversation.last_turn(chat(50)).text("response").startswith("Line 99.")
    assert len(made) == 1


def test_the_judge_reads_all_of_a_long_history_and_its_record_stops_growing(judge):
    result = CoherenceEvaluator(judge.model_config)(conversation=chat(60))
    turns = result["evaluation_per_turn"]["coherence_properties"]
    recorded = [turn["sample_input"] for turn in turns]
    assert all(f"Line {n}." in recorded[19] for n in range(40))
    assert max(map(len, recorded[20:])) < 3300
    assert "characters were sent, but are not recorded" in recorded[-1]
    assert "Line 119." in recorded[-1]
    longest = max((str(request.body) for request in judge.requests), key=len)
    assert all(f"Line {n}." in longest for n in range(120))


def export_csv(rows):
    data = [{"response": "a", "ground_truth": "a", **row} for row in rows]
    result = evaluate(data=data, evaluators={"f1": F1ScoreEvaluator()}, output_path="rows.csv")
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        return result, list(csv.DictReader(file))


@pytest.mark.parametrize("count", [30, 300])
def test_keys_of_a_rows_own_get_no_columns(count):
    def row(n):
        qrels = {f"doc.{n}.{k}": 1 for k in range(5)}
        return {"qrels": qrels, "meta": {"lang": "en", "by": {key: {"at": n} for key in qrels}}}

    result, table = export_csv(map(row, range(count)))
    flat = result["rows"]
    inputs = ["response", "ground_truth", "qrels", "meta", "meta.lang"]
    for rows in (flat, table, [result.to_pandas().columns]):
        keys = {key for each in rows for key in each if key.startswith("inputs.")}
        assert keys == {f"inputs.{name}" for name in inputs}
    assert (
        json.loads(table[-1]["inputs.qrels"]) == flat[-1]["inputs.qrels"] == row(count - 1)["qrels"]
    )


def test_ordinary_nested_values_have_columns_however_rare_or_many():
    shared = {f"k{n}": n for n in range(150)}
    rows = [{"wide": shared, "meta": {"note": "odd"} if n == 29 else {}} for n in range(30)]
    _, table = export_csv(rows)
    assert [table[0][f"inputs.wide.{key}"] for key in shared] == list(map(str, range(150)))
    assert [row["inputs.meta.note"] for row in table] == [""] * 29 + ["odd"]


def test_an_html_report_does_not_compare_each_column_with_every_other(monkeypatch):
    compared = []

    class Counted(records.Text):
        def __eq__(self, other):
            compared.append(1)
            return super().__eq__(other)

    monkeypatch.setattr(records, "Text", Counted)
    row = {"response": "a", "ground_truth": "a", **{f"c{n}": f"value {n}" for n in range(300)}}
    evaluate(data=[row], evaluators={"f1": F1ScoreEvaluator()}, repeats=2, output_path="a.html")
    assert Path("a.html").read_text(encoding="utf-8").count('["c299","value 299"]') == 1
    assert len(compared) <= 4 * len(row)
