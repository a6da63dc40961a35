"""How often `gradewell explain` finds a planted weak spot, and how often it reports chance.

python benchmarks/weak_spots.py [--runs 300] [--seed 1000] [--rows 100000]
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gradewell

Row = dict[str, Any]

TOPICS = {
    "billing": "invoice charge receipt payment subscription card discount",
    "shipping": "parcel delivery courier address tracking package customs",
    "account": "password login profile email username settings verification",
    "devices": "router printer battery screen charger keyboard firmware",
    "travel": "booking flight hotel luggage seat ticket visa",
}
OPENINGS = ["How do I", "Can you help me", "Why can't I", "Is it possible to", "I need to"]
VERBS = ["change", "cancel", "find", "update", "check", "replace", "confirm", "reset"]
ENDINGS = ["", "", "today", "before Friday", "from my phone", "without calling support", "again"]
RARE_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("ar", "el", "io", "un") for c in "aox"]


def question(rng: random.Random) -> Row:
    topic = rng.choice(list(TOPICS))
    things = " and my ".join(rng.sample(TOPICS[topic].split(), rng.randint(1, 2)))
    words = [rng.choice(OPENINGS), rng.choice(VERBS), "my", things, rng.choice(ENDINGS)]
    words += ["for", *rng.sample(RARE_WORDS, rng.randint(1, 3))]
    words += ["and get a refund"] * (rng.random() < 0.2)
    return {
        "query": " ".join(filter(None, words)) + "?",
        "context": "A passage. " * rng.randint(3, 40),
        "topic": topic,
        "tier": rng.choice(["free", "free", "pro", "team"]),
        "meta": {"channel": rng.choice(["web", "app", "mail"]), "region": rng.choice("NESW")},
        "tags": rng.sample(["new", "urgent", "vip", "trial", "repeat"], rng.randint(0, 2)),
        "age_days": rng.randint(0, 900),
        "stars": rng.randint(1, 5),
    }


def rows_of(rng: random.Random, size: int, is_weak: Callable[[Row], bool]) -> list[Row]:
    rows = [question(rng) for _ in range(size)]
    return [answered(rng, row, 0.6 if is_weak(row) else 0.15) for row in rows]


def answered(rng: random.Random, row: Row, chance: float) -> Row:
    verdict = "no" if rng.random() < chance else "ok"
    return row | {"response": f"{verdict} {rng.getrandbits(20):07}" + " word" * rng.randint(3, 60)}


def copied(rng: random.Random) -> list[Row]:
    """Each row is there one to eight times."""
    return [row for row in rows_of(rng, 133, never) for _ in range(rng.randint(1, 8))]


def asked_again(rng: random.Random) -> list[Row]:
    """Sixty questions, each with a difficulty of its own, are answered ten times."""
    asked = [(question(rng), rng.betavariate(0.5, 2)) for _ in range(60)]
    return [answered(rng, row, chance) for row, chance in asked for _ in range(10)]


def clustered(rng: random.Random) -> list[Row]:
    """Thirty users, each with a tier, a region and a rate of failure of their own."""
    users = [(question(rng), rng.betavariate(1, 4)) for _ in range(30)]
    return [
        answered(rng, question(rng) | {"user": at, "tier": own["tier"], "meta": own["meta"]}, rate)
        for at, (own, rate) in enumerate(users)
        for _ in range(20)
    ]


def never(row: Row) -> bool:
    return False


def is_billing(row: Row) -> bool:
    return bool(row["topic"] == "billing")


def as_result(rows: list[Row]) -> Row:
    """The rows as a scored result, without the cost of running the engine on them."""
    flat = []
    for row in rows:
        passed = row["response"].startswith("ok")
        scores = {"check": float(passed), "check_result": "pass" if passed else "fail"}
        flat.append(
            {f"inputs.{name}": value for name, value in row.items()}
            | {f"outputs.check.{name}": value for name, value in scores.items()}
        )
    return {"rows": flat, "metrics": {"check.check": 0, "check.binary_aggregate": 0}}


def simulate(runs: int, seed: int) -> None:
    settings: list[tuple[str, Callable[[random.Random], list[Row]], tuple[str, str] | None]] = [
        ("in a column", lambda rng: rows_of(rng, 600, is_billing), ("topic", "billing")),
        (
            "in a word",
            lambda rng: rows_of(rng, 600, lambda row: "refund" in row["query"]),
            ("query", "refund"),
        ),
        ("nothing", lambda rng: rows_of(rng, 600, never), None),
        ("nothing, rows copied", copied, None),
        ("nothing, questions asked again", asked_again, None),
        ("nothing, clustered by user", clustered, None),
    ]
    for name, make, planted in settings:
        first = others = 0
        for number in range(seed, seed + runs):
            rows = make(random.Random(f"{name} {number}"))
            cluster_by = "user" if "user" in rows[0] else None
            spots = gradewell.explain(as_result(rows), cluster_by=cluster_by).weak_spots
            found = [(spot.column, spot.value) for spot in spots]
            first += found[:1] == [planted]
            others += any(each != planted for each in found)
        lead = f"first in {first / runs:.1%}, " if planted else ""
        print(f"Planted {name}: {lead}anything else in {others / runs:.1%}", flush=True)


def is_ok(response: str) -> dict[str, bool]:
    return {"ok": response.startswith("ok")}


def measure_time(size: int) -> None:
    with tempfile.TemporaryDirectory() as store:
        rows = rows_of(random.Random(0), size, is_billing)
        run = gradewell.evaluate(data=rows, evaluators={"check": is_ok}, store=store).run_id
        for attempt in ("first", "again"):
            start = time.process_time()
            found = gradewell.explain(run, store=store)
            labels = [spot.label for spot in found.weak_spots]
            print(f"{size:,} rows, {attempt}: {time.process_time() - start:.2f} s, {labels}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    if options.runs:
        simulate(options.runs, options.seed)
    if options.rows:
        measure_time(options.rows)
