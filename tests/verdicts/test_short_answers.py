"""Text metrics and text graders on letters, numbers, short answers and blank true answers."""

from pathlib import Path

import openpyxl
import pytest

import gradewell as g

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = {"input": "{{item.response}}", "reference": "{{item.ground_truth}}"}
MEASURES = ("fuzzy_match", "bleu", "gleu", "meteor", "rouge_2", "rouge_l")


def text_metrics(**options):
    classes = g.F1ScoreEvaluator, g.BleuScoreEvaluator, g.GleuScoreEvaluator, g.MeteorScoreEvaluator
    rouges = {kind.value: g.RougeScoreEvaluator(kind, **options) for kind in g.RougeType}
    return {cls.keyword: cls(**options) for cls in classes} | rouges


def similarity(measure, **fields):
    return {"type": "text_similarity", **TEXTS, "evaluation_metric": measure, **fields}


def scores(response, truth, evaluators):
    result = g.evaluate(data=[{"response": response, "ground_truth": truth}], evaluators=evaluators)
    return {
        name: result["metrics"][f"{name}.{getattr(each, 'keyword', 'score')}"]
        for name, each in evaluators.items()
    }


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        *((text, text) for text in ("A", "a", "The", "Oslo", "New York", "at pier two", "<", "-3")),
        (42.0, "42"),
        ("42", 42.0),
        ("42.00", 42),
        (".5", "0.50"),
        ("1,000", 1000),
        ("1e3", "1000"),
    ],
)
def test_a_right_short_answer_scores_one(response, truth):
    evaluators = text_metrics() | {f"graded_{each}": similarity(each) for each in MEASURES}
    assert scores(response, truth, evaluators) == dict.fromkeys(evaluators, 1)


@pytest.mark.parametrize(
    ("response", "truth"),
    [
        *[("A", "B"), ("<", ">"), ("B-", "B"), ("C++", "C"), ("0.75", "75"), (0.75, 75)],
        *[(".5", "5"), ("-3", "3"), ("\N{MINUS SIGN}3", "3"), ("1/2", "12"), ("1,5", "15")],
        *[("3:30", "330"), ("1,000", "2,000"), ("007", "7"), ("4.05", "4.5")],
    ],
)
def test_a_wrong_short_answer_scores_zero(response, truth):
    evaluators = text_metrics()
    assert scores(response, truth, evaluators) == dict.fromkeys(evaluators, 0)


@pytest.mark.parametrize(
    ("response", "truth", "f1"),
    [
        ("It fell to -3 today.", "It fell to 3 today.", 0.8),
        ("It lost -$5 today.", "It lost $5 today.", 0.75),
        ("Take 0.75 mg.", "Take 75 mg.", 2 / 3),
        ("It holds 42.0 litres.", "It holds 42 litres.", 1),
        ("Pages 1-2", "Pages 12", 0.5),
        ("Answer: A.", "A", 2 / 3),
        ("A: It is a boat.", "It is the boat", 1),
        ("A, C", "C", 2 / 3),
        ("It is a boat.", "A", 0),
        ("A ferry costs $1,200 since COVID-19.", "The ferry costs 1200 since covid19", 1),
    ],
)
def test_f1_of_letters_and_numbers_among_words(response, truth, f1):
    assert scores(response, truth, {"f1": g.F1ScoreEvaluator()})["f1"] == pytest.approx(f1)


def test_the_azure_tokenizer_keeps_the_sdks_values():
    azure = text_metrics(tokenizer="azure")
    pairs = ("A", "A"), ("7.5", "75"), ("-3", "3"), (42.0, "42"), ("noon", "")
    assert [scores(*pair, azure)["f1_score"] for pair in pairs] == [0, 1, 1, 0, 0]
    short = scores("New York", "New York", azure)
    assert (round(short["bleu"], 2), short["meteor"], short["rouge3"]) == (0.22, 0.9375, 0)


def write_blank_truth(kind):
    rows = [["query", "response", "ground_truth"], ["When?", "six", "six"], ["Where?", "quay"]]
    if kind == "csv":
        Path("data.csv").write_text("\n".join(map(",".join, rows)) + ",\n")
    else:  # a formula that no spreadsheet program has worked out
        book = openpyxl.Workbook()
        for row in [*rows[:2], [*rows[2], "=B3"]]:
            book.active.append(row)
        book.save("data.xlsx")
    return f"data.{kind}"


@pytest.mark.parametrize("kind", ["csv", "xlsx", "", " \n", "\u200b", None])
def test_a_blank_true_answer_is_a_missing_one(judge, kind):
    data = [{"query": "?", "response": "six", "ground_truth": truth} for truth in ("six", kind)]
    checks = {
        op: {"type": "string_check", **TEXTS, "operation": op}
        for op in ("like", "ilike", "eq", "ne")
    }
    asked = [{"role": "user", "content": "Is {{item.response}} {{item.ground_truth}}?"}]
    evaluators = {
        **text_metrics(),
        **checks,
        "pattern": checks["like"] | {"reference": "%{{item.ground_truth}}%"},
        "fuzzy": similarity("fuzzy_match"),
        "cosine": similarity("cosine", embedding_model=judge.model_config),
        "model": {
            "type": "score_model",
            "model": judge.model_config,
            "input": asked,
            "range": [1, 5],
        },
        "similarity": g.SimilarityEvaluator(judge.model_config),
        "complete": g.ResponseCompletenessEvaluator(judge.model_config),
    }
    data = write_blank_truth(kind) if kind in ("csv", "xlsx") else data
    whole, blank = g.evaluate(data=data, evaluators=evaluators)["rows"]
    for name in evaluators:
        assert f"outputs.{name}.error" not in whole
        assert blank[f"outputs.{name}.error"].startswith("input: "), name
        assert "ground_truth is" in blank[f"outputs.{name}.error"]
    assert len(judge.requests) == 4


def test_a_blank_true_answer_fails_the_error_gate_and_is_in_no_mean(gradewell):
    finished = gradewell("run", write_blank_truth("csv"), "-e", "f1_score", "--gate", "errors<=0")
    assert finished.code == 1
    assert gradewell("show", "--json").json["metrics"]["f1_score.f1_score"] == 1


def test_cosine_needs_an_embedding_model(judge):
    row = {"response": "listen", "ground_truth": "silent"}
    with pytest.raises(g.InputError, match=r'Add embedding_model: .* or "local"'):
        g.evaluate(data=[row], evaluators={"near": similarity("cosine")})
    near = g.AzureOpenAITextSimilarityGrader(
        model_config=judge.model_config,
        name="near",
        evaluation_metric="cosine",
        embedding_model="letters",
        **TEXTS,
    )
    assert g.evaluate(data=[row], evaluators={"near": near})["metrics"]["near.score"] == 1
    assert judge.requests[0].body["model"] == "letters"
