"""Weak spots, through the doors that people use."""

import random
import shlex
from pathlib import Path

import pytest

from gradewell import Metric, evaluate, explain
from gradewell._reports.browsing.choosing import RowFilter, filtered_rows
from gradewell._reports.run import ResultRun

pytestmark = pytest.mark.filterwarnings("ignore::gradewell._core.errors.GradewellWarning")


def check(response):
    if response == "unreadable":
        raise ValueError("no verdict")
    return {"ok": response == "fine"}


def made(is_weak=lambda row: False, change=dict, rates=(0.7, 0.1), size=200):
    rng, rows = random.Random(1), []
    for number in range(size):
        thing = rng.choice(["refund", "parcel", "login", "invoice", "ticket"])
        row = change(
            id=number,
            query=f"Question {number} on my {thing}",
            tier=rng.choice("abcd"),
            meta={"tags": rng.sample(["new", "vip", "trial", "old"], 1)},
            age=str(rng.randrange(100)),
        )
        fails = rng.random() < rates[not is_weak(row)]
        rows.append(row | {"response": "that is wrong" if fails else "fine"})
    return rows


def scored(rows, **options):
    return evaluate(data=rows, evaluators={"check": check}, **options)


def found(explanation):
    return [(spot.column, spot.value) for spot in explanation.weak_spots]


def in_chinese(**row):
    words = "退款" if "refund" in row["query"] else ("退货", "付款")[row["id"] % 2]
    return row | {"query": f"请问{words}{row['id']}"}


def as_conversation(query, **row):
    said = [{"role": "user", "content": query}, {"role": "assistant", "content": "No refund."}]
    return row | {"conversation": {"messages": said}}


def with_context(**row):
    return row | {"context": "x" * (900 if row["id"] % 4 == 0 else 200)}


@pytest.mark.parametrize(
    ("is_weak", "change", "expected"),
    [
        (lambda row: row["tier"] == "b", dict, ("tier", "b")),
        (lambda row: "vip" in row["meta"]["tags"], dict, ("meta.tags", "vip")),
        (lambda row: "refund" in row["query"], dict, ("query", "refund")),
        (lambda row: "退款" in row["query"], in_chinese, ("query", "退款")),
        (lambda row: "my refund" in str(row), as_conversation, ("query", "refund")),
        (lambda row: len(row["context"]) > 500, with_context, ("context", ">= 900")),
    ],
)
def test_a_planted_group_is_the_one_spot_and_its_filter_lists_its_rows(is_weak, change, expected):
    rows = made(is_weak, change)
    result = scored(rows)
    explanation = explain(result)
    assert found(explanation) == [expected]
    spot = explanation.weak_spots[0]
    weak = [at for at, row in enumerate(rows) if is_weak(row)]
    bad = [at for at in weak if rows[at]["response"] != "fine"]
    assert (spot.rows, spot.bad_rows, spot.rate.value) == (
        len(weak),
        len(bad),
        len(bad) / len(weak),
    )
    assert [each.row - 1 for each in spot.examples] == bad[:3]
    wanted = RowFilter([spot.where], order="data")
    assert filtered_rows(ResultRun(result, "run"), wanted).tolist() == weak


def test_a_range_of_numbers_that_are_held_as_text():
    (spot,) = explain(scored(made(lambda row: int(row["age"]) >= 75, rates=(0.8, 0.05)))).weak_spots
    sign, limit = spot.value.split()
    assert (spot.column, sign) == ("age", ">=")
    assert 70 <= int(limit) <= 80


def test_a_column_is_preferred_to_a_word_with_its_rows_and_a_second_spot_is_found():
    def with_topic(**row):
        topic = "money" if "refund" in row["query"] else "other"
        return row | {"ground_truth": f"See the page on {topic}.", "topic": topic}

    rows = made(lambda row: row["topic"] == "money" or row["tier"] == "a", with_topic, (0.8, 0.02))
    spots = {spot.label: spot.alike for spot in explain(scored(rows)).weak_spots}
    alike = ['query has "refund"', "ground_truth = See the page on money."]
    assert spots == {"topic = money": alike, "tier = a": []}


def test_a_copy_of_the_verdict_is_set_aside_but_a_category_that_always_fails_is_not():
    rows = made(lambda row: row["tier"] == "b", rates=(1, 0))
    rows = [row | {"human_grade": row["response"], "case_id": row["tier"]} for row in rows]
    explanation = explain(scored(rows))
    assert (found(explanation), explanation.restating) == ([("tier", "b")], ["human_grade"])


@pytest.mark.parametrize(
    ("column", "values", "shown"),
    [
        ("has_attachment", [True, False, False], "true"),
        ("label", ["neutral", "glad", "cross"], "neutral"),
        ("product_id", [3, 1, 2, 4, 5], "3"),
        ("branch", [7, *range(7), *range(8, 30)], "7"),
    ],
)
def test_a_flag_a_class_an_id_or_a_number_that_always_fails_is_the_spot(column, values, shown):
    def with_column(**row):
        return row | {column: values[row["id"] % len(values)]}

    rows = made(lambda row: row[column] == values[0], with_column, (1, 0))
    assert found(explain(scored(rows))) == [(column, shown)]


def test_copied_rows_make_no_spot():
    explanation = explain(scored([row for row in made(size=40, rates=(0, 0.3)) for _ in range(6)]))
    assert explanation.weak_spots == []
    assert f"of {explanation.groups_tried} groups tried, none" in explanation.finding


def test_one_users_rows_are_one_piece_of_evidence_if_the_run_is_clustered():
    def with_user(**row):
        return row | {"user_id": row["id"] // 20, "city": "Oslo" if row["id"] < 20 else "Rome"}

    rows = made(lambda row: row["user_id"] == 0, with_user, (1, 0))
    assert found(explain(scored(rows))) == [("city", "Oslo")]
    assert found(explain(scored(rows, cluster_by="user_id"))) == []


def test_a_crash_is_bad_and_a_judges_error_is_left_out():
    def app(tier):
        if tier == "a":
            raise RuntimeError("out of memory")
        return {"response": "unreadable" if tier == "b" else "fine"}

    rows = [{"query": f"q{n}", "tier": "cdab"[n % 4]} for n in range(40)]
    explanation = explain(scored(rows, target=app, repeats=2))
    assert (explanation.rows, explanation.bad_rows, explanation.left_out) == (30, 10, 10)
    assert found(explanation) == [("tier", "a")]
    assert "out of memory" in explanation.weak_spots[0].examples[0].reasons[0]


def test_a_bare_number_is_taken_to_be_better_when_higher():
    def point(response):
        return float(response == "fine")

    old, new = (
        evaluate(data=made(lambda row: row["tier"] == "b", rates=rates), evaluators={"p": point})
        for rates in [(0, 0), (1, 0)]
    )
    for explanation in explain(new), explain(old, new):
        assert found(explanation) == [("tier", "b")]
        assert explanation.bad_rows == explanation.weak_spots[0].rows
        assert "higher is taken to be better" in explanation.headline


def test_with_no_pass_line_the_worst_quarter_is_bad():
    def rated(tier):
        return {"stars": "abcd".index(tier) + 1}

    rows = [{"query": f"q{n}", "tier": "abcd"[n % 4]} for n in range(40)]
    rated.metrics = (Metric("stars", 1, 5),)
    explanation = explain(evaluate(data=rows, evaluators={"stars": rated}))
    assert explanation.headline.startswith("10 of 40 rows scored 1 or less on stars")
    assert found(explanation) == [("tier", "a")]


def test_the_command_on_a_run_a_file_and_a_comparison(gradewell):
    before = made(rates=(0, 0))
    after = made(lambda row: "refund" in row["query"])
    scored(before, evaluation_name="old")
    scored(after[::-1], evaluation_name="new")
    gradewell("export", "new", "new.json")
    stored, exported = (gradewell("explain", run, "--json").json for run in ("new", "new.json"))
    assert stored["weak_spots"] == exported["weak_spots"]
    assert [(s["column"], s["value"]) for s in stored["weak_spots"]] == [("query", "refund")]

    out = gradewell("explain", "old", "new").out
    assert f"{stored['bad_rows']} of 200 rows got worse. 1 weak spot" in out
    assert shlex.quote('weak_spot=query has "refund"') in out
    gradewell("export", "new", "run.html")
    gradewell("compare", "old", "new", "-o", "both.html")
    for name in ("run.html", "both.html"):
        assert "<h3>query has &#34;refund&#34;</h3>" in Path(name).read_text("utf-8")
