import itertools
import re
from collections import Counter
from pathlib import Path

import pytest

import gradewell as g
from gradewell.testing import Fault

NO_ANSWER = "The documents do not answer this question."
DOCUMENTS = {
    "bike.md": "The Comet runs on a Voltex battery.",
    "battery.md": "The Voltex battery charges in four hours.",
    "shop.md": "The Elm Street shop opens at nine.",
    "parking.md": "Parking at the Elm Street shop is free.",
}


@pytest.fixture(autouse=True)
def documents():
    Path("docs").mkdir()
    for name, text in DOCUMENTS.items():
        Path("docs", name).write_text(text, "utf-8")


def fields_asked(request):
    schema = request.body["response_format"]["json_schema"]["schema"]["properties"]
    return list(schema["questions"]["items"]["properties"] if "questions" in schema else schema)


def writer(check=None):
    """Fills whatever fields are asked for. By default, no passage answers a question."""
    numbers = itertools.count()

    def write(request):
        if "answered" in (fields := fields_asked(request)):
            return check or {"answered": False}
        count = int(re.search(r"Write (\d+) new", request.text)[1])
        return {"questions": [{k: f"{k} {next(numbers)}" for k in fields} for _ in range(count)]}

    return write


def generate(judge, n, kinds, **options):
    return g.generate(documents="docs", n=n, kinds=kinds, model=judge.model_config, **options)


@pytest.mark.parametrize(
    ("kinds", "n", "counts"),
    [
        (None, 2, {"simple": 2}),
        ("unanswerable", 1, {"unanswerable": 1}),
        ("Two_Passage, follow-ups", 8, {"simple": 2, "multi-hop": 3, "follow-up": 3}),
        (["multihop", "multi-hop,"], 4, {"simple": 2, "multi-hop": 2}),
        ("all", 40, dict.fromkeys(["simple", "unanswerable", "multi-hop", "follow-up"], 10)),
    ],
)
def test_the_kinds_share_the_count(judge, kinds, n, counts):
    judge.script = writer()
    assert Counter(row["kind"] for row in generate(judge, n, kinds)) == counts


def test_each_kind_has_its_passages_and_its_truth(judge):
    judge.script = writer()
    rows = generate(judge, 16, "all")
    for row in rows:
        sources = row["source"] if row["kind"] == "multi-hop" else [row["source"]]
        names = [Path(each).name for each in sources]
        assert row["reference_context"] == "\n\n".join(DOCUMENTS[name] for name in names)
        assert (row["ground_truth"] == NO_ANSWER) == (row["kind"] == "unanswerable")
        if row["kind"] == "multi-hop":
            assert set(names) in ({"bike.md", "battery.md"}, {"shop.md", "parking.md"})
        if row["kind"] == "follow-up":
            assert [turn.split()[0] for turn in row["turns"]] == ["opening", "follow_up"]
            assert row["query"] == row["turns"][1]
    assert sum("turns" in row for row in rows) == 4


def test_a_question_that_another_passage_answers_is_dropped(judge):
    for number in range(20):
        Path(f"docs/note{number}.md").write_text(f"The note has the number {number}.", "utf-8")
    questions = iter(["How long does the Voltex take to charge?", "Who founded the firm?"])

    def script(request):
        if "answered" in fields_asked(request):
            return {"answered": "to charge?" in request.text and "four hours" in request.text}
        return {"questions": [{"question": next(questions)}]}

    judge.script = script
    (row,) = generate(judge, 1, "unanswerable", seed=1)
    assert "four hours" not in judge.requests[0].text
    assert row["query"] == "Who founded the firm?"


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ({"answered": True}, "The documents answer"),
        ({"answered": "perhaps"}, "true or false"),
        (Fault.billing(), "Add credit"),
    ],
)
def test_an_unchecked_question_is_never_kept_and_the_others_are(judge, check, cause):
    judge.script = writer(check)
    with pytest.warns(g.GradewellWarning, match=rf"Only 1 of 2 .*missing: 1 unanswerable.*{cause}"):
        assert [row["kind"] for row in generate(judge, 2, "unanswerable")] == ["simple"]
    assert len(judge.requests) <= 20


def test_a_seed_fixes_the_passages_of_every_kind(judge):
    def sources(seed):
        judge.script = writer()
        return [row["source"] for row in generate(judge, 8, "all", seed=seed)]

    assert sources(1) == sources(1) != sources(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"documents": "docs", "kinds": "unanswerble"}, "Did you mean .?unanswerable"),
        ({"topic": "bikes", "kinds": "follow-up"}, "follow-up need documents"),
        ({"documents": "docs/bike.md", "kinds": "multi-hop"}, "needs two passages"),
    ],
)
def test_a_kind_that_cannot_be_written_is_refused_before_any_call(judge, options, message):
    with pytest.raises(g.InputError, match=message):
        g.generate(model=judge.model_config, **options)
    assert not judge.requests


@pytest.mark.parametrize("build", [g.SimilarityEvaluator, g.ResponseCompletenessEvaluator])
def test_only_a_row_with_no_answer_is_judged_on_admitting_it(judge, build):
    judge.script = lambda request: 5 if "admits that it cannot answer" in request.text else 1
    evaluator, row = build(judge.model_config), {"response": "I don't know."}
    row |= {"query": "How fast is it?"} if "query" in evaluator.inputs else {}
    results = [evaluator(**row, ground_truth=truth) for truth in (NO_ANSWER, "25 km/h.")]
    assert [each[f"{evaluator.keyword}_result"] for each in results] == ["pass", "fail"]


MARKED = [
    {"ground_truth": NO_ANSWER},
    {"ground_truth": "", "kind": "unanswerable"},
    {"ground_truth": "N/A", "kind": "Unanswerable"},
]


@pytest.mark.parametrize("mark", MARKED)
def test_an_invented_answer_fails_the_judge_and_passes_no_gate(judge, mark):
    judge.script = lambda request: 1 if "admits that it cannot answer" in request.text else 5
    row = {"query": "How fast?", "response": "25 km/h", "ground_truth": "25 km/h"}
    row |= {"retrieved_ids": ["a"], "relevant_ids": ["a"], "kind": "simple"}
    evaluators = {name: name for name in ("f1_score", "exact_match", "retrieval_match")}
    evaluators["s"] = g.SimilarityEvaluator(judge.model_config)
    evaluators["own"] = lambda ground_truth: {"truth": ground_truth}
    result = g.evaluate(
        data=[row, row | {"kind": "other"} | mark],
        evaluators=evaluators,
        gates=["f1_score>=0.9", "exact_match>=0.9", "recall>=0.9 where kind != unanswerable"],
    )
    assert [gate.passed for gate in result.gates[:2]] == [False, False]
    assert [each["outputs.s.similarity"] for each in result["rows"]] == [5, 1]
    assert result["rows"][1]["outputs.retrieval_match.recall_status"] == "skipped"
    assert result["rows"][1]["outputs.own.truth"] == mark["ground_truth"]
    assert result.gates[2].passed == (mark.get("kind") == "unanswerable")


@pytest.mark.parametrize("mark", MARKED)
def test_what_cannot_tell_an_honest_reply_skips_the_row(judge, mark):
    row = {"query": "How fast?", "response": "No idea.", "context": "A bike."}
    checks = ["f1_score", "bleu", "rouge", "exact_match", "number_match"]
    evaluators = {name: name for name in checks} | {"qa": g.QAEvaluator(judge.model_config)}
    result = g.evaluate(data=[row | mark], evaluators=evaluators)
    (scored,) = result["rows"]
    for name in [*(f"{each}.{each}" for each in checks), "qa.relevance", "qa.f1_score"]:
        assert scored[f"outputs.{name}_status"] == "skipped"
    assert scored["outputs.qa.similarity_result"] == "pass"
