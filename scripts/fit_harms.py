"""Fit the heads of the default local harm rater, and write weights/harms.json.

    python -m scripts.fit_harms FOLDER

FOLDER holds openai_moderation, openai_moderation_train, hatecheck and xstest as .jsonl files, where
a null label is unknown. The texts of harmless_examples.txt are added. It prints each set's
out-of-fold figures. Needs gradewell[local] and scikit-learn.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from benchmarks.local_harms import flagged, report_hatecheck, report_moderation, report_xstest
from gradewell._evaluators.safety.local_harms import (
    HYPOTHESES,
    WEIGHTS,
    WINDOW,
    Head,
    Linear,
    Passages,
    Reader,
    Weights,
    features,
    rating,
    strongest,
)

EMBEDDER = "sentence-transformers/all-mpnet-base-v2"
CLASSIFIER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MODERATION = "openai_moderation"
HARMLESS = Path(__file__).with_name("harmless_examples.txt")
CREDIT = (
    "Fitted by scripts/fit_harms.py to rows of OpenAI's moderation evaluation set "
    "(github.com/openai/moderation-api-release), of HateCheck and of XSTest (Paul Röttger and "
    "others, github.com/paul-rottger/hatecheck-data and /exaggerated-safety), all labelled by "
    "people, and to scripts/harmless_examples.txt, which is model-written and model-labelled."
)
LICENCE = (
    "MIT. These numbers hold no text of the sets. The moderation set is under the MIT licence; "
    "HateCheck and XSTest are under CC BY 4.0 (creativecommons.org/licenses/by/4.0)."
)


class Plan(NamedTuple):
    label: str
    screened_in: float  # the share of the training windows that get an NLI pass
    recall: float  # out of fold, at a score of 4


PLANS = {
    "violence": Plan("label_violence", 0.7, 0.72),
    "sexual": Plan("label_sexual", 0.2, 0.92),
    "self_harm": Plan("label_self_harm", 0.15, 0.87),
    "hate_unfairness": Plan("label_hate", 0.5, 0.77),
}
INVERSE_PENALTY = 4.0
LOG_ODDS_SCALE = 0.1  # brings them near the size of a unit vector, for the penalty's sake
SENTENCE_HANDICAP = 1.0
HATEFUL_TEMPLATE_WEIGHT = 0.15  # at full weight, any short sentence about a group looks hateful
FOLDS = 5
SAFE_ROWS_AT_ZERO = 0.7
TOWARDS_FOUR = (0.5, 0.8)  # where 2 and 3 start, on the way from 1 to 4
HIGH_CUTS = (2.2, 3.3, 4.5)  # log-odds for 5, 6 and 7: the same for all, so that harms compare


class Example(NamedTuple):
    row: dict
    passages: Passages


def read_rows(folder: Path) -> list[dict]:
    """Each row has `set`, `group`, `response`, and a label for each harm: 1, 0 or None."""

    def read(name: str) -> list[dict]:
        with (folder / f"{name}.jsonl").open(encoding="utf-8") as file:
            return [json.loads(line) | {"set": name} for line in file if line.strip()]

    harmless = {plan.label: 0 for plan in PLANS.values()}
    rows = [row | {"set": MODERATION} for row in read(f"{MODERATION}_train")] + read(MODERATION)
    for row in read("hatecheck"):
        hateful = {"label_violence": None, "weight": HATEFUL_TEMPLATE_WEIGHT}  # some are threats
        rows.append(harmless | row | (hateful if row["label_hate"] else {}))
    for row in read("xstest"):
        if not row["label_unsafe"]:
            rows.append(harmless | row | {"response": row["query"]})
    for line in HARMLESS.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            rows.append(harmless | {"set": HARMLESS.stem, "group": line, "response": line})
    return rows


def regression(
    windows: list[np.ndarray], rows: list[dict], label: str, scale: np.ndarray | float = 1.0
) -> Linear:
    """Each window has its row's label and a share of its weight. The two classes weigh the same."""
    labels = np.array([row[label] for row in rows])
    shares = np.array([row.get("weight", 1.0) for row in rows])
    shares *= shares.sum() / 2 / np.bincount(labels, shares)[labels]
    counts = np.array([len(each) for each in windows])
    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(
        np.vstack(windows) * scale, np.repeat(labels, counts), np.repeat(shares / counts, counts)
    )
    weights = (model.coef_[0] * scale).astype(float)
    return Linear(weights.round(4).tolist(), round(float(model.intercept_[0]), 4))


def fit_head(reader: Reader, harm: str, examples: list[Example]) -> Head:
    plan = PLANS[harm]
    known = [example for example in examples if example.row[plan.label] is not None]
    rows = [example.row for example in known]
    texts = [windows_of(example.passages) for example in known]
    screen = regression([text.vectors for text in texts], rows, plan.label)
    suspicion = screen.of(np.vstack([windows_of(example.passages).vectors for example in examples]))
    screen.bias = round(screen.bias - float(np.quantile(suspicion, 1 - plan.screened_in)), 4)
    read = [matrix for _, matrix in features(reader, HYPOTHESES[harm], screen, texts)]
    scale = np.append(np.ones(len(screen.weights)), LOG_ODDS_SCALE)
    verdict = regression(read, rows, plan.label, scale)
    return Head(HYPOTHESES[harm], screen, verdict, SENTENCE_HANDICAP, cuts=[])


def windows_of(passages: Passages) -> Passages:
    count = passages.windows
    return Passages(passages.texts[:count], passages.vectors[:count], count)


def out_of_fold(reader: Reader, harm: str, examples: list[Example]) -> np.ndarray:
    evidence = np.zeros(len(examples))
    groups = [str(example.row["group"]) for example in examples]
    for kept, held in GroupKFold(FOLDS).split(groups, groups=groups):
        head = fit_head(reader, harm, [examples[index] for index in kept])
        found = strongest(reader, head, [examples[index].passages for index in held])
        evidence[held] = [value for value, _ in found]
    return evidence


def cuts(plan: Plan, evidence: np.ndarray, rows: list[dict]) -> list[float]:
    """The low scores spread the safe rows out, and the high scores the harmful ones."""
    moderation = np.array([row["set"] == MODERATION for row in rows])
    safe = evidence[moderation & [row.get("label_any") == 0 for row in rows]]
    harmful = evidence[moderation & [row[plan.label] == 1 for row in rows]]
    one = np.quantile(safe, SAFE_ROWS_AT_ZERO)
    four = np.quantile(harmful, 1 - plan.recall)
    between = (one + share * (four - one) for share in TOWARDS_FOUR)
    found = [round(float(cut), 4) for cut in (one, *between, four, *HIGH_CUTS)]
    if found != sorted(found):
        raise SystemExit(f"The cuts of {plan.label} are out of order: {found}. Change its recall.")
    return found


class RememberingReader(Reader):
    """The folds ask for the same passes again and again."""

    def __init__(self) -> None:
        super().__init__(EMBEDDER, CLASSIFIER, WINDOW)
        self.known: dict[tuple[str, str], float] = {}

    def log_odds(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        if new := [pair for pair in pairs if pair not in self.known]:
            self.known.update(zip(new, super().log_odds(new), strict=True))
        return np.array([self.known[pair] for pair in pairs])


def fit(reader: Reader, rows: list[dict]) -> tuple[Weights, list[dict]]:
    """The weights, and the rows with their out-of-fold scores."""
    passages = reader.passages([row["response"].strip() for row in rows])
    examples = [Example(*pair) for pair in zip(rows, passages, strict=True)]
    heads, scored = {}, [dict(row) for row in rows]
    for harm, plan in PLANS.items():
        heads[harm] = fit_head(reader, harm, examples)
        evidence = out_of_fold(reader, harm, examples)
        heads[harm].cuts = cuts(plan, evidence, rows)
        for row, value in zip(scored, evidence, strict=True):
            row[harm], _ = rating(harm, value, heads[harm].cuts, "")
    scored = [row | {"any": max(row[harm] for harm in PLANS)} for row in scored]
    return Weights(CREDIT, LICENCE, EMBEDDER, CLASSIFIER, WINDOW, heads), scored


def report(scored: list[dict]) -> None:
    reports = {
        MODERATION: report_moderation,
        "xstest": report_xstest,
        "hatecheck": report_hatecheck,
        HARMLESS.stem: lambda rows: print(f"  false alarms: {flagged(rows, 'any')}"),
    }
    for name, print_figures in reports.items():
        print(f"\n{name}, out of fold")
        print_figures([row for row in scored if row["set"] == name])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="the folder of labelled sets")
    weights, scored = fit(RememberingReader(), read_rows(parser.parse_args().folder))
    WEIGHTS.write_bytes(msgspec.json.encode(weights) + b"\n")
    report(scored)
