import csv
from pathlib import Path

import openpyxl
import pytest

SHEET = Path("to-label.csv")


@pytest.fixture
def run(gradewell, write_rows, judge):
    """Of 120 responses, the judge finds the 30 BAD ones and misses the 30 POOR ones."""
    words = ["BAD", "POOR", "=1+1 café", 'Fine, "yes";\nreally']
    data = write_rows(
        [{"query": f"Q{row}", "response": words[row % 4], "label": "x"} for row in range(120)]
    )

    def run(*more):
        options = ["-e", "coherence", "--judge", "any", "--judge-url", judge.url, *more]
        return gradewell("run", data, *options, "--json").json["run_id"]

    return run


def read(path=SHEET):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def filled(path=SHEET, good="5", bad="2"):
    return [
        row | {"label": bad if row["response"] in ("BAD", "POOR") else good} for row in read(path)
    ]


def save(rows, path=SHEET, encoding="utf-8", delimiter=","):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def test_a_drawn_sheet_is_blind_safe_and_the_same_each_time(gradewell, run):
    run()
    assert "Wrote 40 rows" in gradewell("calibrate", "--draw", 40).out
    rows = read()
    assert list(rows[0]) == [
        "row",
        "query",
        "response",
        "label (in the row)",
        "label",
        "note",
        "drawn_for",
    ]
    assert all(row["query"] == f"Q{int(row['row']) - 1}" and not row["label"] for row in rows)
    assert "'=1+1 café" in {row["response"] for row in rows}
    gradewell("calibrate", "--draw", 10, "-o", "same.csv")
    gradewell("calibrate", "--draw", 10, "-o", "other.csv", "--seed", 1)
    assert read("same.csv") == rows[:10] != read("other.csv")
    assert "may hold labels" in gradewell("calibrate", "--draw", 5).err
    assert read() == rows


def test_from_draw_to_report(gradewell, run):
    run()
    gradewell("calibrate", "--draw", 60)
    save([row | {"note": "[red]off\x1b[2J"} for row in filled()])
    shown = gradewell("calibrate", "--labels", SHEET)
    assert (shown.code, shown.err) == (0, "")
    for text in ("Spearman", "judge passes", "The judge's 75% is too high", "POOR", "2: [red]off"):
        assert text in shown.out
    assert "\x1b" not in shown.out
    stored = gradewell("calibrate", "--json").json
    assert (stored["labelled"], stored["drawn_at_random"]) == (60, True)
    mean = stored["mean"]
    assert mean["corrected"]["low"] < 3.5 < mean["corrected"]["high"] < mean["judge"]["value"]

    gradewell("calibrate", "--draw", 500, "-o", "rest.csv")
    save(filled("rest.csv", "pass", "fail"), "verdicts.csv")
    assert "would mix scores" in gradewell("calibrate", "--labels", "verdicts.csv").err
    save(filled("rest.csv"), "rest.csv")
    whole = gradewell("calibrate", "--labels", "rest.csv", "--json").json
    assert (whole["labelled"], whole["mean"]["corrected"]["value"]) == (120, 3.5)
    assert gradewell("calibrate", "--forget", "--json").json == {"removed": 120}
    assert "has no labels for coherence" in gradewell("calibrate").err


def test_a_sheet_reads_the_same_however_it_is_saved(gradewell, run):
    run()
    gradewell("calibrate", "--draw", 40)
    rows = filled(good="4.5")
    save(rows)
    save(filled(good="4,5")[::-1], "european.csv", "cp1252", ";")
    save(rows, "unicode.txt", "utf-16", "\t")
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for row in rows:
        book.active.append(
            [*(row | {"row": int(row["row"]), "label": float(row["label"])}).values()]
        )
    book.save("book.xlsx")
    expected = gradewell("calibrate", "--labels", SHEET, "--json").json
    for name in ("european.csv", "unicode.txt", "book.xlsx"):
        gradewell("calibrate", "--forget")
        assert gradewell("calibrate", "--labels", name, "--json").json == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [rows[0] | {"label": "9"}, *rows[1:]], "off the scale"),
        (lambda rows: [*rows, rows[0]], "twice"),
        (lambda rows: [rows[0] | {"row": "121"}], "rows 1 to 120"),
        (lambda rows: [rows[0] | {"row": rows[1]["row"]}], "sorted without the others"),
        (lambda rows: [{"row": "1", "label": "3"}], 'no column "drawn_for"'),
    ],
)
def test_a_spoilt_sheet_is_refused_and_nothing_is_stored(gradewell, run, change, message):
    run()
    gradewell("calibrate", "--draw", 5)
    save(change(filled()))
    refused = gradewell("calibrate", "--labels", SHEET)
    assert (refused.code, message in refused.err) == (2, True)
    assert "has no labels" in gradewell("calibrate").err


def test_a_sheet_knows_its_run_and_its_metric(gradewell, run):
    first = run("-e", "fluency")
    assert "Name one with --metric" in gradewell("calibrate", "--draw", 5).err
    gradewell("calibrate", "--draw", 5, "--metric", "fluency")
    save(filled())
    assert "was drawn for" in gradewell("calibrate", "--labels", SHEET, "--metric", "coherence").err
    run()
    assert "no one metric like fluency" in gradewell("calibrate", "--labels", SHEET).err
    assert gradewell("calibrate", first, "--labels", SHEET, "--json").json["metric"] == "fluency"
    assert gradewell("calibrate", first, "--json").json["metric"] == "fluency"


def test_with_a_target_people_label_its_answers(gradewell, run):
    Path("app.py").write_text("def ask(query): return {'response': query + '!'}", encoding="utf-8")
    run("--target", "app.py:ask")
    gradewell("calibrate", "--draw", 3)
    assert [row["response"] for row in read()] == [f"{row['query']}!" for row in read()]


def test_a_sheet_serves_a_later_run_and_two_judges_stand_side_by_side(gradewell, run, judge):
    run("--name", "lenient")
    gradewell("calibrate", "--draw", 60)
    save(filled())
    judge.script = lambda request: 2 if "BAD" in request.text or "POOR" in request.text else 5
    run("--name", "strict", "--no-cache")
    assert "60 labels (60 from other runs)" in gradewell("calibrate", "--labels", SHEET).out
    shown = gradewell("calibrate", "lenient", "strict")
    assert (shown.code, shown.err) == (0, "")
    assert "The judge of strict passes and fails rows more as people do." in shown.out
    found = gradewell("calibrate", "lenient", "strict", "--json").json
    gain = found["differences"]["kappa"]
    assert gain["value"] == pytest.approx(1 - found["baseline"]["agreement"]["kappa"])
    assert 0 < gain["low"] < gain["value"] < gain["high"]
    assert "take one run" in gradewell("calibrate", "lenient", "strict", "--forget").err
