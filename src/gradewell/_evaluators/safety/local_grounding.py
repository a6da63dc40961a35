"""Whether a response is grounded in its context, by models that run in this process."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import numpy as np

from gradewell._core.errors import RunStoppedError
from gradewell._evaluators.safety.base import LocalBackend
from gradewell._evaluators.safety.claims import Claim, Context, claims_of, content, root, words
from gradewell._models.local.encoders import Classifier, Embedder
from gradewell._models.local.serving import Served

NLI_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_CAVEAT = (
    "Local groundedness is a first screening, for English: against people's labels its balanced "
    "accuracy is about 0.89 on short replies, 0.73 on long answers and 0.69 on summaries."
)
_NAMED_CAVEAT = (
    "Local groundedness is a first screening, and its weights were fitted to another model, so its "
    "accuracy with {} is unknown."
)

Signs = dict[str, float]

_MOST_DOUBT = 9.0  # another model's logits may run further than those that were fitted to
_SURE_SUPPORT = -3.0
_SURE_DOUBT = 6.0  # odds of 400 to 1
_MANY_CLAIMS = 12  # few labelled responses have more, so the weights do not extrapolate
_SPEAKER = frozenset(("i", "me", "my"))
_SOURCE = frozenset(content("passage article context"))

_SUPPORTS = ("entailment", "entailed", "entails", "entail", "supported", "supports", "consistent")
_SPARE_TOKENS = 24  # special tokens, and a window that is cut into more tokens on its own
_FEW_SHARED_WORDS = 0.4


class Row(NamedTuple):
    query: str
    response: str
    context: str


class Reading(NamedTuple):
    claim: Claim
    signs: Signs


class Grounding(NamedTuple):
    grounded: bool
    unsupported: list[str]  # sentences of the response, as written
    risk: float  # from 0 to 1; above 0.5 is not grounded


class LocalGrounding(LocalBackend):
    """The default models, or only the NLI model that `model` names."""

    def __init__(self, model: str | None = None) -> None:
        nli = model or NLI_MODEL
        embedding = EMBEDDING_MODEL if nli == NLI_MODEL else None
        fitted = files(__package__).joinpath("weights", "grounding.json").read_text("utf-8")
        self.name = f"local:{nli}"
        self.models = (nli, embedding) if embedding else (nli,)
        self.config = {
            "model": nli,
            "embedding_model": embedding,
            "weights": hashlib.sha256(fitted.encode()).hexdigest()[:16],
        }
        self.caveat = _CAVEAT if nli == NLI_MODEL else _NAMED_CAVEAT.format(nli)
        self._weights: dict[str, float] = json.loads(fitted)["weights"]
        self._nli = NliModel(nli, embedding)
        self._served = Served(self._check)

    async def check(self, query: str, response: str, context: str) -> Grounding:
        # Tokenizers refuse half of a surrogate pair, which JSON allows.
        texts = (text.encode(errors="replace").decode() for text in (query, response, context))
        return await self._served(Row(*texts))

    def _check(self, rows: list[Row]) -> list[Grounding]:
        return [self._verdict(readings) for readings in read(rows, self._nli)]

    def _verdict(self, readings: list[Reading]) -> Grounding:
        margins = [(each.claim.sentence, margin(each, self._weights)) for each in readings]
        unsupported = list(dict.fromkeys(sentence for sentence, over in margins if over > 0))
        risk = max((probability(over) for _, over in margins), default=0.0)
        return Grounding(not unsupported, unsupported, risk)


class NliModel:
    """A natural language inference (NLI) model's doubt of each claim. Its methods block.

    A doubt is the log of the odds against the context's implying the claim.
    """

    def __init__(self, model: str, embedding_model: str | None) -> None:
        self._classifier = Classifier(model)
        self._embedder = Embedder(embedding_model) if embedding_model else None

    def doubts(self, claims: Sequence[tuple[Context, str]]) -> list[float]:
        doubts = self.of_pairs([(context.evidence(claim), claim) for context, claim in claims])

        def look_again(pairs: dict[int, tuple[str, str]]) -> None:
            for index, doubt in zip(pairs, self.of_pairs(list(pairs.values())), strict=True):
                doubts[index] = min(doubts[index], doubt)

        # Passages that are much alike confuse the model, so it is shown the closest one alone.
        doubted = {index: pair for index, pair in enumerate(claims) if doubts[index] > 0}
        closest = {index: context.closest(claim) for index, (context, claim) in doubted.items()}
        look_again({index: (text, claims[index][1]) for index, text in closest.items() if text})
        # A paraphrase may share too few words with its source to find it by them.
        reworded = {i: pair for i, pair in doubted.items() if doubts[i] > 0 and _is_reworded(*pair)}
        if self._embedder and reworded:
            pairs = _nearest_in_meaning(self._embedder, list(reworded.values()))
            look_again(dict(zip(reworded, pairs, strict=True)))
        return doubts

    def of_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Each window of a claim needs support from some window of its evidence."""
        grids = [self._windows(evidence, claim) for evidence, claim in pairs]
        inputs = list(dict.fromkeys(pair for grid in grids for line in grid for pair in line))
        if not inputs:
            return []
        support = self._support_label()
        logits = self._classifier.logits(inputs)
        against = np.logaddexp.reduce(np.delete(logits, support, axis=1), axis=1)
        doubt = dict(zip(inputs, (against - logits[:, support]).tolist(), strict=True))
        return [max(min(doubt[pair] for pair in line) for line in grid) for grid in grids]

    def _windows(self, evidence: str, claim: str) -> list[list[tuple[str, str]]]:
        model = self._classifier
        room = model.loaded.most_tokens - _SPARE_TOKENS
        return [
            [(window, part) for window in model.windows(evidence, room - model.count_tokens(part))]
            for part in model.windows(claim, room // 2)
        ]

    def _support_label(self) -> int:
        labels = self._classifier.labels
        found = [index for index, label in enumerate(labels) if label in _SUPPORTS]
        if len(found) != 1 or len(labels) not in (2, 3):
            raise RunStoppedError(
                f'The model "{self._classifier.name}" has the labels {", ".join(labels[:6])}. '
                'Groundedness needs an NLI model: two or three labels, one of them "entailment".'
            )
        return found[0]


def read(rows: Sequence[Row], nli: NliModel) -> list[list[Reading]]:
    """Every claim of each row, with its signs. It blocks."""
    contexts = {text: Context(text) for text in {row.context for row in rows}}
    claimed = [(row, contexts[row.context], claims_of(row.query, row.response)) for row in rows]
    statements = [(context, claim.statement) for _, context, claims in claimed for claim in claims]
    doubts = iter(nli.doubts(statements))
    return [
        _read_row(row.query, context, claims, list(islice(doubts, len(claims))))
        for row, context, claims in claimed
    ]


def _read_row(
    query: str, context: Context, claims: list[Claim], doubts: list[float]
) -> list[Reading]:
    known = context.roots | {root(word) for word in words(query)}
    said = [word for claim in claims for word in content(claim.text)]
    new_in_response = _share([word not in known for word in said])
    # One doubt among many claims is more often the model's slip, and new words then say more.
    many = math.log(min(len(claims), _MANY_CLAIMS) or 1)
    readings = []
    for claim, unbounded in zip(claims, doubts, strict=True):
        doubt = max(-_MOST_DOUBT, min(unbounded, _MOST_DOUBT))
        # A paraphrase is full of new words, so they fade where the model is sure of support.
        unsure = probability(doubt - _SURE_SUPPORT)
        written = words(claim.text)
        roots = [root(word) for word in written]
        names = content(" ".join(word for word in written[1:] if word[0].isupper()))
        is_new = [word not in known for word in content(claim.text)]
        run = max((len(list(group)) for new, group in groupby(is_new) if new), default=0)
        signs = {
            "doubt": doubt,
            "many_claims": many,
            "doubt_among_many": doubt * many,
            "new_words_in_response": unsure * many * new_in_response,
            "run_of_new_words": unsure * many * math.log1p(run),
            "new_word_pairs": unsure * _share([p not in context.pairs for p in pairwise(roots)]),
            "new_number": unsure * any(r[0].isdigit() and r not in known for r in roots),
            "new_name": unsure * (not known.issuperset(names)),
            "first_person": unsure * bool(_SPEAKER.intersection(roots) - context.roots),
            "names_its_source": float(not _SOURCE.isdisjoint(roots)),
        }
        readings.append(Reading(claim, signs))
    return readings


def margin(reading: Reading, weights: Mapping[str, float]) -> float:
    """Above zero, the claim is unsupported."""
    claim, signs = reading
    if claim.question:
        return signs["doubt"]  # the words of a bare answer tell nothing
    fitted = weights["bias"] + sum(weights[name] * value for name, value in signs.items())
    # The labelled responses seldom swap one fact for another, so the weights alone would miss it.
    return max(fitted, signs["doubt"] - _SURE_DOUBT)


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / len(flags) if flags else 0.0


def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def _is_reworded(context: Context, claim: str) -> bool:
    roots = set(content(claim))
    return not context.is_short and len(roots & context.roots) <= _FEW_SHARED_WORDS * len(roots)


def _nearest_in_meaning(
    embedder: Embedder, claims: Sequence[tuple[Context, str]]
) -> list[tuple[str, str]]:
    size = embedder.loaded.most_tokens - _SPARE_TOKENS
    contexts = dict.fromkeys(context for context, _ in claims)
    passages = {context: embedder.embed_long(context.passages, size) for context in contexts}
    vectors = embedder.embed_long([claim for _, claim in claims], size)
    return [
        (context.best_of(np.argsort(-(passages[context] @ vector)).tolist()), claim)
        for (context, claim), vector in zip(claims, vectors, strict=True)
    ]
