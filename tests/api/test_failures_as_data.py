import json
import pickle
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

from gradewell import F1ScoreEvaluator, compare, evaluate, load_run
from gradewell._api.library import append_dataset
from gradewell._core.errors import InputError
from gradewell._store import Store
from gradewell._store.library import Library

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = [
    {"id": n, "query": f"question {n}", "ground_truth": "yes", "tier": "ab"[n % 2]}
    for n in range(12)
]


def app(id):
    if id == 4:
        raise ValueError("down")
    return {"response": "yes" if id % 3 else "no"}


def run(data=ROWS, **options):
    return evaluate(data=data, target=app, evaluators={"f1": F1ScoreEvaluator()}, **options)


def rows_of(name):
    with Store() as store:
        return list(store.datasets.rows(store.library.find("dataset", name).dataset_key))


def test_failed_rows_are_appended_once_and_unchanged(any_store, gradewell, write_rows):
    result = run([*ROWS, dict(reversed(ROWS[6].items()))], repeats=2)
    add = ("datasets", "add", "hard", f"run:{result.run_id}", "--append", "--where", "failed")
    assert gradewell(*add, "--where", "tier=a").out == (
        "Added hard@1: 3 new rows, 3 in all. Left out as duplicates: 1.\n"
    )
    assert rows_of("hard") == [ROWS[0], ROWS[4], ROWS[6]]
    assert gradewell(*add, "--where", "tier=a").out == "Unchanged: hard@1 already has those rows.\n"
    assert gradewell(*add).out.startswith("Added hard@2: 2 new rows, 5 in all.")
    nothing = gradewell(*add, "--where", "passed")
    assert nothing.code == 0
    assert nothing.out.endswith("matches: failed and passed. Nothing was added.\n")
    assert gradewell(*add, "--where", "tier=c").code == 2
    notes = [each["note"] for each in json.loads(gradewell("datasets", "hard", "--json").out)]
    origin = f"From run {result.run_id} where failed"
    assert notes == [origin, f"{origin} and tier=a"]

    clash = ROWS[0] | {"query": "another"}
    file = write_rows([clash, ROWS[3] | {"extra": None}])
    assert "share an id with a different one: 1" in gradewell(*add[:3], file, "--append").out
    assert rows_of("hard")[5:] == [clash]
    pairing = compare(run("dataset:hard@2"), run("dataset:hard@3")).pairing
    assert (pairing.pairs, pairing.only_in_candidate) == ([(n, n) for n in range(5)], [5])


def test_an_append_that_is_overtaken_loses_no_row(any_store, monkeypatch):
    add = Library.add

    def overtaken(*arguments):
        monkeypatch.setattr(Library, "add", add)
        with Store() as other:
            append_dataset(other, "hard", ROWS[:2], None)
        return add(*arguments)

    monkeypatch.setattr(Library, "add", overtaken)
    with Store() as store:
        assert append_dataset(store, "hard", ROWS[1:4], None).version.number == 2
    assert rows_of("hard") == ROWS[:4]


def test_a_filter_gives_the_rows_their_own_figures_in_every_format(gradewell):
    whole = run(gates="f1>=0.9")
    where = ("--where", "tier=b")
    for ending in ("json", "jsonl", "csv", "html", "md", "xml"):
        assert gradewell("export", "latest", f"part.{ending}", *where).code == 0
    part = json.loads(Path("part.json").read_text())
    assert part == load_run(where="tier=b")
    assert part["rows"] == whole["rows"][1::2]
    assert part["metrics"]["f1.f1_score"] == pytest.approx(4 / 6)
    assert load_run("part.json").summary == load_run(where="tier=b").summary
    assert len(Path("part.csv").read_text().splitlines()) == 7
    for ending in ("html", "md", "xml"):
        assert "where tier=b" in Path(f"part.{ending}").read_text("utf-8")
    assert load_run() == whole  # nothing of the part was stored as the run's
    for baseline in ("part.json", load_run("part.json")):
        with pytest.raises(InputError, match=r"only the rows where tier=b|only a part"):
            run(baseline=baseline)
    assert "only a part of its run" in compare("part.json", whole).warnings[0]

    shown = gradewell("show", *where, "--where", "failed").out
    assert [line for line in shown.splitlines() if line.startswith("Row ")] == ["Row 4", "Row 10"]
    assert json.loads(gradewell("show", "--where", "errors", "--json").out)["row_numbers"] == [5]
    assert gradewell("export", "latest", "none.csv", "--where", "skipped").code == 2
    assert not Path("none.csv").exists()


def test_a_loaded_run_is_the_result(any_store):
    result = run(evaluation_name="bot", gates="f1>=0.9", repeats=2, output_path="bot.json")
    for reference in (result.run_id, "bot", "latest"):
        loaded = pickle.loads(pickle.dumps(load_run(reference)))
        assert (loaded, vars(loaded)) == (result, vars(result))
    assert (load_run("bot.json"), load_run("bot.json").summary) == (result, result.summary)
    changes = compare(result, run()).to_pandas()
    assert changes.loc["f1.f1_score", ["n", "delta"]].tolist() == [11, 0]
    assert compare(result, "latest", rank=True).to_pandas()["place"].tolist() == [1, 2]


def test_a_kernel_shows_short_tables_and_no_rows(tmp_path, monkeypatch):
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    first, second = run(evaluation_name="<script>bot").run_id, run().run_id
    code = (
        f"from gradewell import compare, load_run; r = load_run('{first}');"
        f"display(r, compare(r, '{second}'), compare(r, '{second}', rank=True), r.to_pandas())"
    )
    messages = []
    manager, client = start_new_kernel(startup_timeout=120)
    try:
        reply = client.execute_interactive(code, timeout=120, output_hook=messages.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    *cards, frame = (m["content"]["data"] for m in messages if m["msg_type"] == "display_data")
    assert len(cards) == 3
    assert "question 7" in frame["text/html"]
    for card in cards:
        html, text = card["text/html"], card["text/plain"]
        assert "&lt;script&gt;bot" in html
        assert "<script" not in html
        assert "<style" not in html
        assert ">0.636<" in html
        assert "0.636" in text
        assert "question 7" not in html + text
        assert len(text) < 1500
