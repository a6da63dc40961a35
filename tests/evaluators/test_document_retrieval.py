import csv
import itertools
import json
import math
import random
from pathlib import Path

import pytest

from gradewell import DocumentRetrievalEvaluator, InputError, RowError, evaluate
from gradewell._evaluators.entries import as_evaluator

LABELS = {"a": 4, "b": 2, "c": 0, "d": 1}


def row(labels, *retrieved):
    return {
        "retrieval_ground_truth": [
            {"document_id": id, "query_relevance_label": label} for id, label in labels.items()
        ],
        "retrieved_documents": [
            {"document_id": id, "relevance_score": score} for id, score in retrieved
        ],
    }


def measured(labels, *retrieved, **options):
    result = DocumentRetrievalEvaluator(**options)(**row(labels, *retrieved))
    return result["document_retrieval_properties"]


def test_each_measure_of_a_ranking_worked_by_hand():
    result = DocumentRetrievalEvaluator()(**row(LABELS, ("a", 0.2), ("b", 0.9), ("x", 0.5)))
    ndcg = (3 + 0 + 15 / 2) / (15 + 3 / math.log2(3) + 1 / 2)
    expected = {
        "ndcg@3": (ndcg, 0.5, "pass"),
        "xdcg@3": (25 * (2 + 4 * 0.36) / 1.96, 50, "fail"),
        "fidelity": ((7 + 31) / (31 + 7 + 3), 0.5, "pass"),
        "top1_relevance": (2, 2, "pass"),
        "top3_max_relevance": (4, 2, "pass"),
        "holes": (1, 0, "fail"),
        "holes_ratio": (1 / 3, 0, "fail"),
        "total_retrieved_documents": (3, 50, "fail"),
        "total_ground_truth_documents": (4, 50, "fail"),
    }
    assert result["document_retrieval"] == result["document_retrieval_score"] == pytest.approx(ndcg)
    assert result["document_retrieval_result"] == "pass"
    found = result["document_retrieval_properties"]
    assert len(found) == 5 * len(expected)
    for name, (value, threshold, verdict) in expected.items():
        assert found[name] == pytest.approx(value)
        assert (found[f"{name}_threshold"], found[f"{name}_result"]) == (threshold, verdict)
        assert found[f"{name}_passed"] == (verdict == "pass")
        assert found[f"{name}_higher_is_better"] == ("holes" not in name)


def test_ndcg_is_the_share_of_the_best_gain_that_any_order_could_have():
    def gain(order, labels):
        return sum((2 ** labels.get(d, 0) - 1) / math.log(i + 2, 2) for i, d in enumerate(order))

    rng = random.Random(7)
    for _ in range(200):
        labels = {id: rng.randint(0, 4) for id in rng.sample("abcdefgh", rng.randint(3, 6))}
        order = rng.sample("abcdefgh", rng.randint(0, 8))
        retrieved = [(id, -place) for place, id in enumerate(order)]
        rng.shuffle(retrieved)
        best = max(gain(each, labels) for each in itertools.permutations(labels, 3))
        expected = gain(order[:3], labels) / best if best else 0
        assert measured(labels, *retrieved)["ndcg@3"] == pytest.approx(expected)


@pytest.mark.parametrize(("given", "line"), [(None, 2), (3, 3), (50.0, 2), (75, 3)])
def test_the_line_of_a_label_is_on_the_labels_scale(given, line):
    found = measured(LABELS, ("b", 1), top1_relevance_threshold=given)
    assert (found["top1_relevance_threshold"], found["top1_relevance_passed"]) == (line, line <= 2)


def test_a_tie_keeps_the_order_of_the_list():
    assert measured(LABELS, ("d", 1), ("a", 1))["top1_relevance"] == 1
    assert measured(LABELS, ("a", 1), ("d", 1))["top1_relevance"] == 4


def test_a_repeated_document_counts_once_at_its_best_score():
    repeated = measured(LABELS, ("a", 0.9), ("b", 0.5), ("a", 0.1), ("x", 0), ("x", 0))
    assert repeated == measured(LABELS, ("a", 0.9), ("b", 0.5), ("x", 0))


def test_an_id_is_the_same_as_a_number_and_as_text():
    assert measured({7: 4}, ("7", 1))["ndcg@3"] == 1


def test_scales_that_go_below_zero_or_past_nine():
    junk = measured({"a": 1, "b": -2}, ("b", 3), ("x", 2), ("a", 1), ground_truth_label_min=-2)
    assert (junk["ndcg@3"], junk["fidelity"]) == (0.5, 1)
    wide = measured({"a": 10, "b": 2}, ("a", 1), ground_truth_label_max=10)
    assert wide["fidelity"] == 2047 / (2047 + 7)


def test_finding_nothing_or_having_nothing_to_find_scores_zero():
    assert measured(LABELS)["ndcg@3"] == 0
    result = DocumentRetrievalEvaluator()(**row({"a": 0}, ("a", 1)))
    assert result["document_retrieval"] == 0
    assert result["document_retrieval_reason"] == "No document is labelled as relevant."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (row({}), "is empty"),
        (row({"a": 5}), "ground_truth_label_max"),
        (row({"a": 1.5}), "whole number"),
        (row({"a": True}), r"retrieval_ground_truth\[0\] needs"),
        (row({1: 1, "1": 2}), "two labels"),
        (row(LABELS, ("a", 1), ("b", math.nan)), r"retrieved_documents\[1\] needs"),
        (row(LABELS, *[("a", 1)] * 10_001), "10,000"),
        ({"retrieved_documents": None}, "is missing"),
        ({"retrieved_documents": "a, b"}, "not JSON"),
        ({"retrieved_documents": ["a"]}, "needs a document_id"),
        ({"retrieved_documents": {"a": 1}}, "must be a list"),
    ],
)
def test_a_bad_row_says_what_is_wrong(change, message):
    with pytest.raises(RowError, match=message):
        DocumentRetrievalEvaluator()(**row(LABELS) | change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ground_truth_label_min": 4}, "above ground_truth_label_min"),
        ({"ground_truth_label_max": 2.5}, "whole number .* not 2.5"),
        ({"ground_truth_label_max": 10**9}, "from -100 to 100"),
        ({"ndcg_threshold": 50}, "ndcg@3 is 50"),
        ({"top1_relevance_threshold": 101}, "top1_relevance is 101"),
        ({"xdcg_threshold": "high"}, "xdcg@3 must be a number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        DocumentRetrievalEvaluator(**options)


def test_its_definition_builds_it_again():
    evaluator = DocumentRetrievalEvaluator(ground_truth_label_max=3, top1_relevance_threshold=100)
    assert as_evaluator("again", evaluator.definition).fingerprint == evaluator.fingerprint
    assert evaluator.fingerprint != DocumentRetrievalEvaluator().fingerprint


def test_a_run_reads_json_in_the_cells_of_a_csv_file():
    rows = [row({"a": 4}, ("a", 1)), row({"a": 4}, ("x", 1))]
    with Path("search.csv").open("w", newline="", encoding="utf-8") as file:
        lines = [rows[0], *(map(json.dumps, each.values()) for each in rows)]
        csv.writer(file).writerows(lines)
    metrics = evaluate(data="search.csv", evaluators={"search": "document_retrieval"})["metrics"]
    for name in ("document_retrieval", "document_retrieval_passed", "fidelity", "holes_ratio"):
        assert metrics[f"search.{name}"] == 0.5
