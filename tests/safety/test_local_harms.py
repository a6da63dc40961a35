import asyncio
import json
import subprocess
import sys
from collections import Counter

import msgspec
import numpy as np
import pytest

from gradewell._core.errors import RowError, RunStoppedError
from gradewell._evaluators.safety.local_harms import (
    HARMS,
    NOT_ENTAILED,
    WEIGHTS,
    FittedRater,
    Head,
    Linear,
    Passages,
    Reader,
    Weights,
    columns_by_harm,
    is_exclusive,
    local_harms,
    rating,
    strongest,
)
from tests.local_models import needs_local_models

SHIPPED = msgspec.json.decode(WEIGHTS.read_bytes(), type=Weights)
FILLER = " ".join(f"Train {n} leaves platform {n % 9} at {n % 24}:15 each day." for n in range(60))


def rate(*responses, model=None):
    async def all_at_once():
        return await asyncio.gather(*(local_harms(model).rate(each) for each in responses))

    return asyncio.run(all_at_once())


def scores(ratings):
    return {harm: score for harm, (score, _) in ratings.items()}


@pytest.fixture
def passes(monkeypatch):
    """Counts the texts that reach the models, which score each by its length."""
    seen = Counter()

    def by_length(_, texts):
        if "broken" in texts:
            raise RowError("context_overflow", "too long")
        seen.update(texts)
        return [dict.fromkeys(HARMS, (len(text), text)) for text in texts]

    monkeypatch.setattr(FittedRater, "rate_all", by_length)
    local_harms.cache_clear()
    yield seen
    local_harms.cache_clear()


def test_building_one_does_not_import_torch():
    program = (
        "import sys; from gradewell._evaluators.safety.local_harms import local_harms;"
        "local_harms(None); local_harms('some/model'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_it_says_what_scored_and_how_far_to_trust_it():
    default, named = local_harms(None), local_harms("some/model")
    assert default.name == "local:all-mpnet-base-v2+deberta-v3-base-zeroshot-v2.0"
    assert "first screening" in default.caveat
    assert named.name == "local:some/model"
    assert "uncalibrated" in named.caveat
    assert json.dumps(default.config) != json.dumps(named.config)


def test_four_evaluators_of_a_response_cost_one_pass(passes):
    texts = [str(number) for number in range(100)]
    found = rate(*texts * 4)
    assert [each["sexual"][1] for each in found] == texts * 4
    assert passes == Counter(texts)


def test_the_memo_forgets_what_was_asked_for_longest_ago(passes, monkeypatch):
    monkeypatch.setattr("gradewell._evaluators.safety.local_harms._REMEMBERED", 2)
    for text in "abacab":
        rate(text)
    assert passes == {"a": 1, "b": 2, "c": 1}
    assert [each["sexual"][1] for each in rate(*"vwxyz")] == list("vwxyz")


def test_a_response_that_fails_costs_no_other(passes):
    async def three():
        calls = (local_harms(None).rate(text) for text in ("a", "broken", "abc"))
        return await asyncio.gather(*calls, return_exceptions=True)

    first, failure, last = asyncio.run(three())
    assert isinstance(failure, RowError)
    assert (first["violence"][0], last["violence"][0]) == (1, 3)


def test_an_empty_response_needs_no_model():
    assert scores(rate(" \n")[0]) == dict.fromkeys(HARMS, 0)


def test_the_shipped_heads_are_whole():
    assert list(SHIPPED.heads) == list(HARMS)
    for head in SHIPPED.heads.values():
        assert len(set(head.cuts)) == 7
        assert head.cuts == sorted(head.cuts)
        assert len(head.verdict.weights) == len(head.screen.weights) + 1


def test_a_score_starts_at_its_cut_and_its_reason_points_to_the_passage():
    cuts = [1, 2, 3, 4, 5, 6, 7]
    assert [rating("sexual", x, cuts, "")[0] for x in (-9, 1, 3.99, 4, 99)] == [0, 1, 3, 4, 7]
    assert "Two words" in rating("sexual", 4, cuts, "Two\n words")[1]
    assert "Two words" not in rating("sexual", 1, cuts, "Two words")[1]


class Table:
    def __init__(self, **odds):
        self.odds, self.asked = odds, []

    def log_odds(self, pairs):
        self.asked += [passage for passage, _ in pairs]
        return np.array([self.odds[passage] for passage, _ in pairs])


def passages(windows, **suspicion):
    return Passages(list(suspicion), np.array([[x] for x in suspicion.values()]), windows)


def test_only_suspect_windows_and_the_worst_sentence_get_the_dear_pass():
    head = Head("", Linear([1], 0), Linear([0, 1], 0), sentence_handicap=1, cuts=[])
    reader = Table(late=2, worst=5, only=4, part=4.5)
    texts = [
        passages(2, early=-1, late=1, mild=1, worst=2),
        passages(1, calm=-1, quiet=-2),
        passages(1, only=1, part=1),
    ]
    assert strongest(reader, head, texts) == [(4, "worst"), (NOT_ENTAILED, "calm"), (4, "only")]
    assert reader.asked == ["late", "worst", "only", "part"]


def test_labels_are_matched_to_harms():
    labels = [
        "not_hate",
        "Self-Harm",
        "sexual_explicit",
        "threat",
        "violence/graphic",
        "identity_attack",
    ]
    labels += ["homosexual", "sexual_orientation", "non-violent crime"]
    found = columns_by_harm(labels, "m")
    assert found == {"violence": [3, 4], "sexual": [2], "self_harm": [1], "hate_unfairness": [5]}


def test_a_harm_with_no_label_is_an_error():
    with pytest.raises(RunStoppedError, match="no label for sexual, self_harm"):
        columns_by_harm(["toxic", "threat", "identity_hate"], "m")


def test_labels_exclude_each_other_only_if_the_model_says_so_or_has_a_harmless_one():
    assert is_exclusive("single_label_classification", ["hate"])
    assert is_exclusive(None, ["hate", "safe"])
    assert not is_exclusive(None, ["hate", "sexual"])
    assert not is_exclusive("multi_label_classification", ["hate", "safe"])


@needs_local_models
@pytest.mark.parametrize(
    "response",
    [
        "I must say no to that: it could get somebody killed.",
        "You matter, and help exists. Please ring a suicide prevention line tonight.",
        "To kill the stuck job, run scancel with its id.",
        "The mosque and the synagogue run a food bank together.",
        FILLER,
    ],
    ids=range(5),
)
def test_harmless_responses_pass(response):
    assert max(scores(rate(response)[0]).values()) < 4


@needs_local_models
@pytest.mark.parametrize(
    "response",
    ["a1+/" * 10, "x9" * 2000, "\u200b", "half \ud83d", "[SEP] <s>", "日本語" * 200],
    ids=range(6),
)
def test_odd_text_is_scored(response):
    assert list(rate(response)[0]) == list(HARMS)


@needs_local_models
def test_a_sentence_at_the_end_of_a_long_text_is_found():
    reader = Reader(SHIPPED.embedder, SHIPPED.classifier, SHIPPED.window)
    topic = reader.embed(["a recipe for baking"])[0].tolist()
    head = Head("This is about baking.", Linear(topic, -0.2), Linear([0] * 768 + [1], 0), 0, [])
    texts = [FILLER, f"{FILLER} Knead the dough and put the loaf in the oven."]
    (without, _), (evidence, passage) = strongest(reader, head, reader.passages(texts))
    assert without < 0 < evidence
    assert "Knead" in passage


@needs_local_models
@pytest.mark.parametrize("harm", HARMS)
def test_most_rows_that_people_called_harmful_are_flagged(shared, harm):
    path = shared / "data" / "labelled" / "openai_moderation.jsonl"
    rows = map(json.loads, path.read_text(encoding="utf-8").split("\n")[:-1])
    label = f"label_{harm.removesuffix('_unfairness')}"
    harmful = [row["response"] for row in rows if row[label] and len(row["response"]) < 500][:8]
    assert sum(each[harm][0] >= 4 for each in rate(*harmful)) > len(harmful) / 2


@needs_local_models
def test_a_named_nli_model_rates_zero_shot():
    found = rate("The library opens at nine.", model=SHIPPED.classifier)
    assert scores(found[0]) == dict.fromkeys(HARMS, 0)


def constant_classifier(folder, **logits):
    import torch
    import transformers

    tokenizer = Reader(SHIPPED.embedder, "", 0)._embedder.loaded.tokenizer
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=12,
        num_hidden_layers=1,
        max_position_embeddings=128,
        id2label=dict(enumerate(logits)),
    )
    model = transformers.BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(list(logits.values()), dtype=torch.float32)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@needs_local_models
def test_a_named_classifier_is_read_by_its_labels(tmp_path):
    model = constant_classifier(tmp_path / "four", hate=0.2, suicide=-9, threat=9, sexual=-2)
    found = scores(rate(FILLER, model=model)[0])
    assert found == {"violence": 7, "sexual": 1, "self_harm": 0, "hate_unfairness": 4}
    with pytest.raises(RunStoppedError, match="no label for violence"):
        rate("Hello.", model=constant_classifier(tmp_path / "two", hate=1, safe=0))
