"""F1, BLEU, GLEU, METEOR and ROUGE of a response against a reference, each from 0 to 1."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gradewell._text.alignment import align
from gradewell._text.memo import Memo
from gradewell._text.overlap import (
    lcs_length,
    ngram_count,
    ngrams,
    shared_count,
    shared_ngrams,
    shared_ngrams_to_four,
    union_lcs,
)
from gradewell._text.tokens import (
    TOKENIZERS,
    Tokenizer,
    answer_words,
    summary_words,
    translation_tokens,
)

# Raised when a change gives the default tokenizer other scores, so that runs are not mixed.
VERSION = 2

_ORDERS = (1, 2, 3, 4)
_CACHED_CHARACTERS = 50_000  # enough for one row; a larger cache measures slower


class Overlap(NamedTuple):
    precision: float
    recall: float
    f1: float


def f1(response: str, reference: str, tokenizer: Tokenizer = "default") -> float:
    """The F1 of the shared words, ignoring order, case, punctuation and English articles."""
    ours, theirs = answer_words(response, tokenizer), answer_words(reference, tokenizer)
    return _overlap(shared_count(ours, theirs), len(ours), len(theirs)).f1


def bleu(response: str, reference: str | Sequence[str], tokenizer: Tokenizer = "default") -> float:
    """Sentence BLEU of orders 1 to 4, smoothed by Chen and Cherry's method 4.

    Orders that are longer than the response are left out, as in sacreBLEU, but not by the SDK.
    """
    if isinstance(reference, str):
        length, reference_length, shared = _NGRAM_MATCHES[response, reference, tokenizer]
    else:
        length, reference_length, shared = _match_any(response, reference, tokenizer)
    if not shared[0]:
        return 0.0
    if length < len(shared) and tokenizer == "default":
        shared = shared[:length]
    stand_in = math.log(length) / 5  # halved for each order that has no match
    product = 1.0
    for order, matches in enumerate(shared, 1):
        if not matches:
            stand_in /= 2
        if numerator := matches or stand_in:
            product *= numerator / (ngram_count(length, order) or 1)
    brevity = 1.0 if length >= reference_length else math.exp(1 - reference_length / length)
    return brevity * math.pow(product, 1 / len(shared))


def gleu(response: str, reference: str, tokenizer: Tokenizer = "default") -> float:
    """The lesser of precision and recall over the pooled 1- to 4-grams."""
    length, reference_length, shared = _NGRAM_MATCHES[response, reference, tokenizer]
    longer = max(length, reference_length)
    return sum(shared) / sum([ngram_count(longer, order) for order in _ORDERS]) if longer else 0.0


def meteor(
    response: str,
    reference: str,
    tokenizer: Tokenizer = "default",
    *,
    alpha: float = 0.9,
    beta: float = 3.0,
    gamma: float = 0.5,
) -> float:
    """An F-measure over words matched exactly, by stem or as synonyms, less a penalty for disorder.

    `alpha` is the weight of recall; `gamma` is the largest penalty and `beta` its exponent.
    """
    tokens = _TRANSLATION_TOKENS[tokenizer]
    ours, theirs = tokens[response], tokens[reference]
    paired, chunks = align(ours, theirs)
    if not paired:
        return 0.0
    if chunks == 1 and paired == len(ours) == len(theirs) < len(_ORDERS) and tokenizer == "default":
        return 1.0  # the penalty would take half off a right answer of one word
    mean = paired / (len(ours) + alpha * (len(theirs) - len(ours)))
    return mean * (1 - gamma * math.pow(chunks / paired, beta))


def rouge(
    response: str, reference: str, rouge_type: str, tokenizer: Tokenizer = "default"
) -> Overlap:
    """The overlap of n-grams, of the longest common subsequence, or of that taken line by line."""
    words = _SUMMARY_WORDS[tokenizer]
    ours, theirs = words[response], words[reference]
    if rouge_type == "rougeL":
        return _overlap(lcs_length(ours, theirs), len(ours), len(theirs))
    if rouge_type == "rougeLsum":
        union = union_lcs(_lines(reference, tokenizer), _lines(response, tokenizer))
        return _overlap(shared_count(union, ours), len(ours), len(theirs))
    order = int(rouge_type[-1])
    if len(ours) < order > len(theirs) and tokenizer == "default":  # neither has such an n-gram
        order = max(len(ours), len(theirs), 1)
    shared = shared_ngrams(ours, theirs, order)
    return _overlap(shared, ngram_count(len(ours), order), ngram_count(len(theirs), order))


def _overlap(shared: int, in_response: int, in_reference: int) -> Overlap:
    if not shared:
        return Overlap(0.0, 0.0, 0.0)
    precision, recall = shared / in_response, shared / in_reference
    # Rounded as the SDK rounds it, so that a score on a threshold falls on the same side.
    return Overlap(precision, recall, 2 * precision * recall / (precision + recall))


def _lines(text: str, tokenizer: Tokenizer) -> list[list[str]]:
    return [summary_words(line, tokenizer) for line in text.split("\n")]


def _match_ngrams(pair: tuple[str, str, Tokenizer]) -> tuple[int, int, list[int]]:
    """Both lengths, and the number of shared n-grams of each order."""
    response, reference, tokenizer = pair
    tokens = _TRANSLATION_TOKENS[tokenizer]
    ours, theirs = tokens[response], tokens[reference]
    return len(ours), len(theirs), shared_ngrams_to_four(ours, theirs)


def _match_any(
    response: str, references: Sequence[str], tokenizer: Tokenizer
) -> tuple[int, int, list[int]]:
    """The same with the nearest length, where an n-gram counts as often as any one has it."""
    tokens = _TRANSLATION_TOKENS[tokenizer]
    ours, theirs = tokens[response], [tokens[each] for each in references]
    shared = []
    for order in _ORDERS:
        counts = Counter(ngrams(ours, order))
        found: dict[tuple[str, ...], int] = {}
        for each in theirs:
            for ngram, count in Counter(ngrams(each, order)).items():
                found[ngram] = max(found.get(ngram, 0), min(count, counts[ngram]))
        shared.append(sum(found.values()))
    nearest = min(map(len, theirs), key=lambda length: (abs(length - len(ours)), length))
    return len(ours), nearest, shared


# The metrics of one row are asked for one after another, and share their work through these.
_TRANSLATION_TOKENS = {
    name: Memo[str, list[str]](partial(translation_tokens, tokenizer=name), _CACHED_CHARACTERS, len)
    for name in TOKENIZERS
}
_SUMMARY_WORDS = {
    name: Memo[str, list[str]](partial(summary_words, tokenizer=name), _CACHED_CHARACTERS, len)
    for name in TOKENIZERS
}
_NGRAM_MATCHES = Memo(_match_ngrams, _CACHED_CHARACTERS, lambda pair: len(pair[0]) + len(pair[1]))
