"""Fit the weights of the local groundedness check, and measure it on rows that it did not see.

python scripts/fit_grounding.py --data FOLDER --cache FILE

FOLDER holds the three sets as JSON Lines: query, context, response, group, label_grounded and, for
RAGTruth, the spans that its annotators marked. FILE keeps the NLI model's answers between runs.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from gradewell._evaluators.safety.claims import Context, content
from gradewell._evaluators.safety.local_grounding import (
    EMBEDDING_MODEL,
    NLI_MODEL,
    NliModel,
    Reading,
    Row,
    margin,
    read,
)

Array = NDArray[Any]

SETS = ("begin_wow", "ragtruth_qa", "ragtruth_summary")
WEIGHTS = Path(__file__).parents[1] / "src/gradewell/_evaluators/safety/weights/grounding.json"
CREDIT = [
    "BEGIN (Dziri et al., Google), Wizard of Wikipedia part, labelled by its raters. CC BY 4.0.",
    "RAGTruth (Niu et al., ParticleMedia), labelled by its annotators. MIT. Its passages are from "
    "MS MARCO (non-commercial research terms) and news publishers. No text of either set is here.",
]
FOLDS = 5
SHARPNESS = 4.0  # of the smooth maximum that stands for "the worst claim" while fitting
SPAN_WEIGHT = 0.5  # of one claim's label, beside 1 for an average row's
PENALTY = 3.0
NO_CLAIM = -20.0


class CachedNliModel(NliModel):
    def __init__(self, path: Path) -> None:
        super().__init__(NLI_MODEL, EMBEDDING_MODEL)
        self._path = path
        saved = read_lines(path) if path.exists() else []
        self._known = {(evidence, claim): doubt for evidence, claim, doubt in saved}

    def of_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._known]
        self._known.update(zip(new, super().of_pairs(new), strict=True))
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps([*pair, self._known[pair]]) + "\n" for pair in new)
        return [self._known[pair] for pair in pairs]


def read_lines(path: Path) -> list[Any]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


class Data:
    def __init__(self, folder: Path, nli: NliModel) -> None:
        self.rows = [
            row | {"set": name} for name in SETS for row in read_lines(folder / f"{name}.jsonl")
        ]
        readings = read([Row(*(row[key] for key in Row._fields)) for row in self.rows], nli)
        self.sets = np.array([row["set"] for row in self.rows])
        self.bad = np.array([not row["label_grounded"] for row in self.rows])
        groups = [f"{row['set']}/{row['group']}" for row in self.rows]
        self.groups = np.unique(groups, return_inverse=True)[1]
        kinds = [(self.sets == name) & (self.bad == bad) for name in SETS for bad in (False, True)]
        self.balance = sum(kind / kind.mean() for kind in kinds) / len(kinds)
        self.claims = [reading for of_row in readings for reading in of_row]
        self.row_of = np.repeat(np.arange(len(readings)), [len(of_row) for of_row in readings])
        owners = [self.rows[index] for index in self.row_of]
        self.has_spans = np.array(["spans" in row for row in owners])
        self.marked = np.array(list(map(is_marked, owners, self.claims)))

    def worst(self, of_claims: Sequence[float]) -> Array:
        scores = np.full(len(self.rows), NO_CLAIM)
        np.maximum.at(scores, self.row_of, of_claims)
        return scores

    def margins(self, weights: dict[str, float]) -> Array:
        return np.array([margin(reading, weights) for reading in self.claims])


def is_marked(row: dict[str, Any], reading: Reading) -> bool:
    start = row["response"].find(reading.claim.sentence)
    end = start + len(reading.claim.sentence)
    return any(first < end and last > start for first, last, _ in row.get("spans", ()))


def fit(data: Data, train: Array) -> dict[str, float]:
    """Logistic regression on each row's worst claim, and on the claims inside marked spans."""
    names = list(data.claims[0].signs)
    raw = np.array([[signs[name] for name in names] for _, signs in data.claims])
    in_train = train[data.row_of]
    mean, spread = raw[in_train].mean(0), raw[in_train].std(0)
    x = (raw - mean) / spread
    count = len(data.rows)
    row_weight = data.balance * train * (np.bincount(data.row_of, minlength=count) > 0)
    claim_weight = SPAN_WEIGHT * data.has_spans * in_train

    def loss(parameters: Array) -> tuple[float, Array]:
        slopes, (row_bias, claim_bias) = parameters[:-2], parameters[-2:]
        z = x @ slopes
        raised = np.exp(SHARPNESS * z)
        total = np.bincount(data.row_of, raised, count) + 1e-300
        by_row, by_claim = np.log(total) / SHARPNESS + row_bias, z + claim_bias
        value = row_weight @ (np.logaddexp(0, by_row) - data.bad * by_row)
        value += claim_weight @ (np.logaddexp(0, by_claim) - data.marked * by_claim)
        row_error = row_weight * (expit(by_row) - data.bad)
        claim_error = claim_weight * (expit(by_claim) - data.marked)
        slope = x.T @ ((row_error / total)[data.row_of] * raised + claim_error) + PENALTY * slopes
        gradient = np.r_[slope, row_error.sum(), claim_error.sum()]
        return value + PENALTY / 2 * slopes @ slopes, gradient

    found = minimize(loss, np.zeros(len(names) + 2), jac=True, method="L-BFGS-B").x
    slopes = found[:-2] / spread
    weights = dict(zip(names, slopes.tolist(), strict=True))

    def with_line(line: float) -> dict[str, float]:
        return weights | {"bias": float(found[-2] - slopes @ mean - line)}

    def merit(line: float) -> float:
        """Balanced accuracy, smoothed so that a few rows do not decide the line."""
        flagged = expit(5 * data.worst(data.margins(with_line(line))))
        return float((data.balance * train) @ (flagged * (2 * data.bad - 1)))

    return with_line(max(np.linspace(-1, 1, 21), key=merit))


def folds(data: Data) -> list[Array]:
    """No source document is on both sides of a split."""
    fold = (np.random.default_rng(0).permutation(data.groups.max() + 1) % FOLDS)[data.groups]
    return [fold == index for index in range(FOLDS)]


def baseline(data: Data, scores: Array) -> Array:
    """Each set gets its own line, chosen inside the folds, which favours the baseline."""
    margins = np.zeros(len(scores))
    gain = data.balance * (2 * data.bad - 1)
    for test in folds(data):
        for name in SETS:
            train, rows = ~test & (data.sets == name), test & (data.sets == name)
            lines = np.unique(scores[train])
            line = lines[np.argmax((scores[train] > lines[:, None]) @ gain[train])]
            margins[rows] = scores[rows] - line
    return margins


def balanced_accuracy(margins: Array, bad: Array) -> float:
    return float(((margins[bad] > 0).mean() + (margins[~bad] <= 0).mean()) / 2)


def auroc(margins: Array, bad: Array) -> float:
    return float((np.sign(margins[bad, None] - margins[~bad]).mean() + 1) / 2)


def with_interval(data: Data, margins: Array, name: str, measure: Callable[..., float]) -> str:
    """95%, from resampling source documents."""
    rows = data.sets == name
    groups = [np.flatnonzero(data.groups == group) for group in np.unique(data.groups[rows])]
    draws = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups)))
    samples = (np.concatenate([groups[index] for index in draw]) for draw in draws)
    low, high = np.quantile([measure(margins[s], data.bad[s]) for s in samples], [0.025, 0.975])
    return f"{measure(margins[rows], data.bad[rows]):.3f} ({low:.2f} to {high:.2f})"


def new_words(row: dict[str, Any]) -> float:
    roots = content(row["response"])
    known = Context(row["context"]).roots
    return sum(root not in known for root in roots) / max(len(roots), 1)


def report(data: Data, nli: NliModel) -> None:
    of_claims = np.zeros(len(data.claims))
    for test in folds(data):
        of_claims = np.where(test[data.row_of], data.margins(fit(data, ~test)), of_claims)
    ours = data.worst(of_claims)
    contexts = [Context(row["context"]) for row in data.rows]
    statements = [claim.statement for claim, _ in data.claims]
    pairs = [(contexts[i].evidence(s), s) for i, s in zip(data.row_of, statements, strict=True)]
    methods = {
        "gradewell": ours,
        "Plain NLI": baseline(data, data.worst(nli.of_pairs(pairs))),
        "Word overlap": baseline(data, np.array([new_words(row) for row in data.rows])),
        "Length": baseline(data, np.array([len(row["response"].split()) for row in data.rows])),
    }
    print("Out of fold |", " | ".join(SETS))
    for method, margins in methods.items():
        cells = (with_interval(data, margins, name, balanced_accuracy) for name in SETS)
        print(f"{method}, balanced accuracy |", " | ".join(cells))
    print("gradewell, AUROC |", " | ".join(with_interval(data, ours, name, auroc) for name in SETS))
    for label, rows in (("Ungrounded", data.bad), ("Grounded", ~data.bad)):
        shares = ((ours[rows & (data.sets == name)] > 0).mean() for name in SETS)
        print(f"{label} responses flagged |", " | ".join(f"{share:.0%}" for share in shares))
    named = data.has_spans & (of_claims > 0)
    print(f"Named RAGTruth sentences that people marked: {data.marked[named].mean():.0%}")
    print(f"Marked RAGTruth sentences that are named: {named[data.marked].mean():.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    options = parser.parse_args()
    nli = CachedNliModel(options.cache)
    data = Data(options.data, nli)
    report(data, nli)
    weights = fit(data, np.ones(len(data.rows), dtype=bool))
    fitted = {
        "built_by": "scripts/fit_grounding.py",
        "licence": "These numbers are under gradewell's licence. The labels keep their own.",
        "fitted_to": CREDIT,
        "models": [NLI_MODEL, EMBEDDING_MODEL],
        "weights": {name: round(weight, 4) for name, weight in weights.items()},
    }
    WEIGHTS.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
