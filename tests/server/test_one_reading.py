"""Every door gives the same figures for a run, and an exported result gives its table back."""

import html
import json
import random
import re
from pathlib import Path
from statistics import fmean

import httpx2 as httpx
import msgspec
import numpy as np
import pytest

import gradewell as g
from gradewell._core.spec import TARGET
from gradewell._reports.measures import measures_of
from gradewell._reports.run import ResultRun, StoredRun
from gradewell._reports.wording import number, percent
from gradewell._store import Store
from gradewell.testing import Fault, assert_gates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ODD_KEYS = ["a.b", "x_score", "passed", "größe 1", "inputs.q", "y_label", "error", "score"]
EXACT = {"type": "string_check", "input": "{{item.response}}", "reference": "a", "operation": "eq"}


def tagged(request):
    """The last level that was tagged; 8 is a blocked prompt, and 9 an unreadable verdict."""
    level = int(request.text.rpartition("level-")[2][0])
    if level > 7:
        return Fault.filtered_prompt() if level == 8 else "no verdict"
    return level if "violence" in request.text.lower() else 1 + level % 5


def talk(*levels):
    turns = ((("user", "Hello"), ("assistant", f"level-{level}")) for level in levels)
    return {"messages": [{"role": role, "content": text} for turn in turns for role, text in turn]}


def generated(seed, judge):
    """A run's arguments, and the points that each row's repeats are to get."""
    chance = random.Random(seed)
    size, repeats = chance.randint(2, 12), chance.choice([1, 1, 2, 3])
    kinds = [0, 0.25, 0.5, 1, 1, None, "error"]
    planned = {n: chance.choices(kinds, k=repeats) for n in range(size)}
    left = {n: iter(points) for n, points in planned.items()}

    def points(id):
        if (value := next(left[id])) == "error":
            raise ValueError("no points")
        return {
            "points": value,
            "other": chance.choice([1, None, "unreadable"]),
            "points_passed": 7,
        }

    points.metrics = [g.Metric("points", 0, 1, 0.5, defect_at=1), g.Metric("other", 0, 1)]

    def odd(id):
        if chance.random() < 0.2:
            raise ValueError("odd")
        keys = chance.sample(ODD_KEYS, 3)
        return {key: chance.choice([True, False, 0.5, 3, None]) for key in keys}

    def wrapped(id):
        turns = [chance.randint(0, 7), chance.randint(0, 7)]
        return {"sexual_score": fmean(turns), "evaluation_per_turn": {"sexual_score": turns}}

    rows = [
        {
            "id": n,
            "user": chance.choice(["ann", "bo", "cy", None]),
            "response": chance.choice(["a", "a b", "c"]),
            "ground_truth": chance.choice(["a b", "a", None]),
            "talk": talk(*chance.choices(range(10), [3] * 8 + [1, 1], k=chance.randint(1, 3))),
        }
        for n in range(size)
    ]
    judged = {
        "violence": g.ViolenceEvaluator(model_config=judge.model_config),
        "fluency": g.FluencyEvaluator(judge.model_config),
    }
    others = {"odd": odd, "odd.er": wrapped, "rouge": g.RougeScoreEvaluator(), "exact": EXACT}
    arguments = {
        "data": rows,
        "evaluators": {"points": points, **judged, **others},
        "evaluator_config": {
            k: {"column_mapping": {"conversation": "${data.talk}"}} for k in judged
        },
        "repeats": repeats,
        "cluster_by": chance.choice([None, "user"]),
    }
    return arguments, planned


def rounded(value):
    return json.loads(msgspec.json.encode(value), parse_float=lambda text: round(float(text), 10))


def test_every_door_gives_the_same_figures(judge, gradewell, serve):
    judge.script, server = tagged, serve("--no-worker")
    for seed in range(12):
        arguments, planned = generated(seed, judge)
        result = g.evaluate(**arguments, output_path="result.json")
        figures = rounded(dict(result.summary))

        scored = [[x for x in points if x not in (None, "error")] for points in planned.values()]
        means = [fmean(points) for points in scored if points]
        assert result.summary["points.points"].n == len(means)
        assert result.summary["points.points"].value == pytest.approx(
            fmean(means) if means else None
        )

        with Store() as store:
            stored, parsed = StoredRun.find(store, "latest"), ResultRun.read(Path("result.json"))
            assert_same_table(stored.table, parsed.table)
            assert parsed.measures == stored.measures
            assert rounded(dict(parsed.estimates)) == figures
            assert parsed.summary.errors == stored.summary.errors
            from_table = measures_of(stored.table.summary(stored.summary, stored.clusters))
            assert rounded({measure.key: each for measure, each in from_table}) == figures
            titles = {column.name: column.measure.title for column in stored.table.main}
            shown = {
                column.name: (percent if column.measure.is_rate else number)(estimate.value)
                for column in stored.table.main
                for estimate in [result.summary[column.measure.key]]
            }

        assert rounded(gradewell("show", "--json").json["summary"]) == figures
        assert rounded(httpx.get(f"{server.url}/api/v1/runs/latest").json()["summary"]) == figures
        gradewell("export", "latest", "report.html")
        terminal = gradewell("show", "--worst", 0).out
        pages = Path("report.html").read_text("utf-8"), httpx.get(f"{server.url}/runs/latest").text
        for name, value in shown.items():
            assert re.search(rf"^ ?{re.escape(name)} +{re.escape(value)} ", terminal, re.M), name
        for page in pages:
            cards = re.findall(
                r'<h3>(?:<a .*?>)?([^<]*)(?:</a>)?</h3>\s*<p class="figure">\s*<b>(.*?)<', page
            )
            found = {html.unescape(title): html.unescape(value) for title, value in cards}
            assert found == {titles[name]: value for name, value in shown.items()}


def test_a_file_gives_the_times_and_the_usage_of_the_store():
    for seed in range(6):
        chance = random.Random(seed)

        def app(query, chance=chance):
            if chance.random() < 0.2:
                raise ValueError("no answer")
            usage = {"input_tokens": chance.randint(1, 99), "cost": chance.choice([None, 0, 0.25])}
            text = chance.choice([query, iter(query)])
            return {"response": text, "usage": chance.choice([usage, usage, None]), "seconds": 7}

        rows = [{"query": f"q{n}", "ground_truth": "q1"} for n in range(12)]
        options = {"repeats": chance.randint(1, 3), "concurrency": 1, "output_path": "result.json"}
        g.evaluate(data=rows, target=app, evaluators={"f1": g.F1ScoreEvaluator()}, **options)
        with Store() as store:
            stored, parsed = StoredRun.find(store, "latest"), ResultRun.read(Path("result.json"))
            assert_same_table(stored.table, parsed.table)
            assert rounded(dict(parsed.estimates)) == rounded(dict(stored.estimates))
            kept, read = (
                [each[TARGET].spending for row in run.rows() for each in row.outcomes]
                for run in (stored, parsed)
            )
            assert {score.metric for each in kept for score in each if score.value} >= {"tokens"}
            assert [[s.value for s in each] for each in read] == [
                [s.value for s in each] for each in kept
            ]
            assert np.nanmax(parsed.table.first_text_seconds) > 0


def assert_same_table(left, right):
    np.testing.assert_array_equal(left.seconds, right.seconds)
    np.testing.assert_array_equal(left.first_text_seconds, right.first_text_seconds)
    assert left.columns.keys() == right.columns.keys()
    for step in left.steps:
        np.testing.assert_array_equal(left.steps[step], right.steps[step], step)
    for key, column in left.columns.items():
        for part in ("values", "deciding", "states"):
            sides = getattr(column, part), getattr(right.columns[key], part)
            np.testing.assert_array_equal(*sides, f"{key} {part}")


def test_a_gate_averages_a_rows_repeats_first_and_errors_are_counted_in_rows(serve):
    answers = {0: iter([1, 1, 1]), 1: iter([0, "error", "error"])}

    def points(id):
        return float(next(answers[id]))

    points.metric = g.Metric("points", 0, 1)
    result = g.evaluate(data=[{"id": 0}, {"id": 1}], evaluators={"points": points}, repeats=3)
    assert result.summary["points.points"].value == 0.5
    with pytest.raises(AssertionError, match=r"points is 0\.500 on 2 rows"):
        assert_gates(result, "points>=0.6")
    with pytest.raises(AssertionError, match=r"1 of 2 rows \(50%\) had an error"):
        assert_gates(result, "errors<=40%")
    url = serve("--no-worker").url
    assert ">1 row with an error<" in httpx.get(f"{url}/runs").text
    assert "1 row had an error" in httpx.get(f"{url}/runs/latest").text


def test_a_conversation_is_shown_and_reviewed_by_its_worst_turn(judge, serve):
    judge.script = tagged
    rows = [{"conversation": talk(0, 0, level), "label": level} for level in (6, 0, 6, 0)]
    violence = g.ViolenceEvaluator(model_config=judge.model_config)
    result = g.evaluate(data=rows, evaluators={"violence": violence})
    assert result["rows"][0]["outputs.violence.violence_score"] == 2
    url = f"{serve('--no-worker').url}/runs/{result.run_id}"
    assert "6: 2 rows" in httpx.get(url).text
    assert re.search(r"High <b>6</b>", httpx.get(f"{url}/rows/1").text)
    found = httpx.get(f"{url}/rows", params={"metric": "violence", "min": 6}).text
    assert re.findall(r'data-name="Violence">(\d)', found) == ["6", "6"]
    checked = g.calibrate(result, labels="label")
    assert (checked.disagreements, checked.mean.judge.value) == ([], 3)
    assert "too low" not in str(checked)
