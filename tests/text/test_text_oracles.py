"""The metrics against NLTK and rouge-score, through the parts of those that need no data."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from nltk.stem.porter import PorterStemmer
from nltk.tokenize import NLTKWordTokenizer
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.gleu_score import sentence_gleu
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer

from gradewell import RougeType
from gradewell._text.metrics import bleu, f1, gleu, meteor, rouge
from gradewell._text.porter import stem
from gradewell._text.sentences import punkt_sentences
from gradewell._text.treebank import treebank_tokens

GOLDEN = Path(__file__).parents[3] / "shared" / "data" / "text" / "golden-pairs.jsonl"
seeded = settings(max_examples=200)


def joined(pieces, separator="", max_size=25):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map(separator.join)


def random_text(seed, words):
    return " ".join(random.Random(seed).choices("bcdefg", k=words))


PIECES = [*" \n.,:;?!'\"`()[]<>*$-", " ", " ", "--", "...", "''", "'s", "n't", "'LL", "3", "Mr"]
PIECES += ["dog", "The", "cannot", "Gonna", "wanna", "d'ye", "more'n"]
SUFFIXES = """s ies sses ed ied eed ing y ational tional enci izer bli alli entli eli ousli fulli
logi ization ator alism iveness aliti biliti icate ative alize ical ful ness al ance er ible ement
ent sion tion ion ou ous e ll at bl iz"""


@seeded
@given(joined(PIECES))
def test_tokens_are_nltks(text):
    split = NLTKWordTokenizer().tokenize
    assert treebank_tokens(text) == [t for s in punkt_sentences(text) for t in split(s)]


def test_stems_are_nltks():
    rng, oracle = random.Random(0), PorterStemmer()
    for _ in range(10_000):
        root = rng.choices("aeoybtlswzn", k=rng.randrange(6))
        word = "".join(root + rng.choices(SUFFIXES.split(), k=rng.randrange(3)))
        assert stem(word) == oracle.stem(word), word


def assert_bleu_and_gleu_are_nltks(response, reference):
    ours, theirs = response.split(), [reference.split()]
    expected = sentence_bleu(theirs, ours, smoothing_function=SmoothingFunction().method4)
    assert bleu(response, reference, "azure") == pytest.approx(expected, abs=1e-12)
    assert gleu(response, reference) == pytest.approx(sentence_gleu(theirs, ours), abs=1e-12)


@seeded
@given(joined("bcd", " "), joined("bce", " "))
def test_bleu_and_gleu_are_nltks(response, reference):
    assert_bleu_and_gleu_are_nltks(response, reference)


@pytest.mark.parametrize("words", [1024, 1025])
def test_bleu_and_gleu_are_nltks_on_long_texts(words):
    assert_bleu_and_gleu_are_nltks(random_text(1, 900), random_text(2, words))


class NoSynonyms:
    def synsets(self, word):
        return []


UNRELATED = joined(["zorp", "zorps", "Zorping", "blick", "blicked", "frum"], " ")


@seeded
@given(UNRELATED, UNRELATED, st.floats(0, 1), st.floats(0, 5), st.floats(0, 1))
def test_meteor_is_nltks(response, reference, alpha, beta, gamma):
    weights = {"alpha": alpha, "beta": beta, "gamma": gamma}
    expected = single_meteor_score(
        reference.split(), response.split(), wordnet=NoSynonyms(), **weights
    )
    assert meteor(response, reference, "azure", **weights) == pytest.approx(expected, abs=1e-12)


def assert_rouge_is_rouge_scores(response, reference, types):
    for name, expected in RougeScorer(types).score(reference, response).items():
        assert rouge(response, reference, name, "azure") == tuple(expected), name


LINES = joined(["b ", "c ", "D ", "e,", "7_", "é", "\n"], max_size=40)


@seeded
@given(LINES, LINES)
def test_rouge_is_rouge_scores(response, reference):
    assert_rouge_is_rouge_scores(response, reference, list(RougeType))


def test_lsum_is_rouge_scores_on_long_lines():
    response = random_text(1, 1100) + "\n" + random_text(2, 30)
    reference = random_text(3, 600) + "\n" + random_text(4, 9)
    assert_rouge_is_rouge_scores(response, reference, ["rougeLsum"])


@pytest.mark.skipif(not GOLDEN.exists(), reason="needs the SDK's recorded scores")
def test_recorded_sdk_scores():
    rows = [json.loads(line) for line in GOLDEN.read_bytes().splitlines()]
    misses = dict.fromkeys([bleu, gleu, meteor], 0)
    for row in rows:
        pair, expected = (row["response"], row["ground_truth"]), row["expected"]
        assert f1(*pair, "azure") == pytest.approx(expected["f1_score"], abs=1e-9)
        for name in list(RougeType)[:-1]:
            recorded = [expected[name][key] for key in ("precision", "recall", "f1_score")]
            assert list(rouge(*pair, name, "azure")) == pytest.approx(recorded, abs=1e-9)
        for metric in misses:
            misses[metric] += abs(metric(*pair, "azure") - expected[metric.__name__]) > 1e-9
    assert max(misses.values()) <= len(rows) / 100
