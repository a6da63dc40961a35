"""A true answer that is a list is a list of alternatives."""

import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.gleu_score import sentence_gleu

import gradewell as gw
from gradewell._data.lists import list_in

METRICS = ("f1_score", "bleu", "gleu", "meteor", "rouge")
NAMES = ["Kiev", "Kyiv"]
SPELLED = [NAMES, json.dumps(NAMES), str(NAMES), str(np.array(NAMES))]
WORDS = st.lists(st.sampled_from(["red", "blue", "fox", "dog", "runs"]), min_size=4, max_size=9)


def scores(response, truth):
    evaluators = {name: name for name in METRICS}
    data = [{"response": response, "ground_truth": truth}]
    [row] = gw.evaluate(data=data, evaluators=evaluators)["rows"]
    return [row.get(f"outputs.{n}.error") or row[f"outputs.{n}.{n}"] for n in METRICS]


def grade(response, truth, **definition):
    definition |= {"input": "{{sample.output_text}}", "reference": "{{item.truth}}"}
    return gw.AzureOpenAIGrader(grader_config=definition)(response=response, truth=truth)["score"]


@pytest.mark.parametrize("truth", SPELLED, ids=["list", "json", "python", "numpy"])
def test_each_alternative_is_a_full_match(truth, judge):
    assert scores("Kyiv", truth) == scores("Kiev", truth) == [1] * 5
    assert scores("Lviv", truth) == [0] * 5
    for operation, right, wrong in (("eq", 1, 0), ("ne", 0, 1), ("ilike", 1, 0)):
        check = {"type": "string_check", "operation": operation}
        assert [grade(each, truth, **check) for each in ("Kyiv", "Lviv")] == [right, wrong]
    for metric in ("fuzzy_match", "bleu", "rouge_l"):
        assert grade("Kyiv", truth, type="text_similarity", evaluation_metric=metric) == 1

    similarity = gw.SimilarityEvaluator(judge.model_config)
    similarity(query="Capital?", response="Kyiv", ground_truth=truth)
    reply = {"role": "assistant", "content": "It is Kyiv", "ground_truth": truth}
    similarity(conversation={"messages": [{"role": "user", "content": "Capital?"}, reply]})
    assert len(judge.requests) == 2
    assert all("Alternative 1: Kiev\nAlternative 2: Kyiv" in each.text for each in judge.requests)


def test_a_cell_as_written_is_an_alternative_too():
    assert scores("red, green", '["red", "green"]')[0] == 1


@pytest.mark.parametrize("truth", [["a1", "b2"], '["a1", "b2"]'])
def test_a_response_that_is_a_list_is_held_to_the_whole_list(truth):
    assert scores('["a1", "b2"]', truth)[0] == 1
    assert scores('["a1"]', truth)[0] == pytest.approx(2 / 3)
    assert grade('["a1"]', truth, type="string_check", operation="like") == 0


@pytest.mark.parametrize("truth", [[], "[]", ["", None]])
def test_a_list_of_nothing_is_no_true_answer(truth):
    assert all("ground_truth is missing or empty" in each for each in scores("Kyiv", truth))


@given(WORDS, st.lists(WORDS, min_size=2, max_size=4))
def test_bleu_and_gleu_take_all_references_as_nltk_does(response, truths):
    row = {"response": " ".join(response), "ground_truth": [" ".join(each) for each in truths]}
    expected = sentence_bleu(truths, response, smoothing_function=SmoothingFunction().method4)
    assert gw.BleuScoreEvaluator()(**row)["bleu_score"] == pytest.approx(expected)
    gleu = gw.GleuScoreEvaluator()(**row)["gleu_score"]
    assert gleu == pytest.approx(sentence_gleu(truths, response))


@given(st.lists(st.text().map("x{}".format)), st.text("[]'\"\\, a1-.\n"))
def test_a_printed_list_is_read_back_and_no_text_raises(items, noise):
    assert list_in(repr(items)) == list_in(json.dumps(items)) == items
    assert isinstance(list_in(f"[{noise}"), list | None)


def test_metrics_share_a_rows_inputs_only_if_they_are_mapped_alike():
    truths = {"one": 1, "true": True, "column": "${data.other}", "same": "${data.other}"}
    result = gw.evaluate(
        data=[{"response": "true", "other": "true blue"}],
        evaluators=dict.fromkeys(truths, "f1_score"),
        evaluator_config={
            name: {"column_mapping": {"ground_truth": truth}} for name, truth in truths.items()
        },
    )
    scores = [result["rows"][0][f"outputs.{name}.f1_score"] for name in truths]
    assert scores == pytest.approx([0, 1, 2 / 3, 2 / 3])
