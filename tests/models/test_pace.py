"""The pace against simulated providers. All times here are virtual."""

import itertools
import random

import pytest

from gradewell._models.limits.pace import Pace
from tests.models.quota_simulation import bucket, crowd, fixed, simulate, sliding


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "size", "hint"),
    [
        *itertools.product([bucket], [20, 100], ["ms", "one", "none"]),
        *itertools.product([bucket], [5], ["ms", "none"]),
        *itertools.product([fixed, sliding], [1], ["ms", "one"]),
        *itertools.product([fixed, sliding], [60], ["ms", "ceil", "none"]),
        (crowd, None, "ms"),
    ],
)
def test_it_stays_at_a_quota(kind, size, hint, seed):
    rows = 3000 if size == 60 else 600
    seconds, requests = simulate(kind(20, size), rows, hint, seed=seed)
    assert rows / seconds >= 0.9 * 20
    assert requests <= 1.2


def test_whole_second_hints_from_a_small_bucket_need_a_longer_run():
    seconds, requests = simulate(bucket(20, 5), 2000, "one")
    assert 2000 / seconds >= 0.9 * 20
    assert requests <= 1.2


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("hint", ["ms", "one", "none"])
@pytest.mark.parametrize("rate", [5, 20, 100, 500])
@pytest.mark.parametrize(("kind", "size"), [(bucket, 5), (bucket, 20), (fixed, 1), (sliding, 1)])
def test_no_provider_makes_it_collapse(kind, size, rate, hint, late):
    rows = min(60 * rate, 6000) + 600
    seconds, requests = simulate(kind(rate, size), rows, hint, late)
    assert rows / seconds >= 0.5 * rate
    assert requests <= 2


def test_a_quota_of_tokens():
    seconds, requests = simulate(bucket(20_000, 20_000), 600, cost=lambda c: c.randint(200, 1800))
    assert 600 / seconds >= 0.9 * 20
    assert requests <= 1.2


def test_the_ramp_is_short():
    seconds, _ = simulate(lambda *_: 0, 4000)
    assert seconds <= 4000 / 256 * 0.2 + 0.7


@pytest.mark.parametrize("hint", ["ms", "one", "none"])
def test_a_stray_refusal_is_soon_forgotten(hint):
    count = itertools.count()
    seconds, _ = simulate(lambda *_: 0.05 * (next(count) == 40), 4000, hint)
    assert seconds <= simulate(lambda *_: 0, 4000)[0] + 2.5


def test_random_refusals_cost_little_more_than_their_hints():
    chance = random.Random(0)
    seconds, requests = simulate(lambda *_: 0.05 * (chance.random() < 0.05), 2000)
    assert seconds <= 2 * 0.05 * 2000 * (requests - 1)


@pytest.mark.parametrize("hint", ["ms", "one", "none"])
def test_a_raised_quota_is_found(hint):
    low, high = bucket(20, 20), bucket(200, 200)
    seconds, _ = simulate(lambda now, *rest: (low if now < 10 else high)(now, *rest), 20_000, hint)
    assert seconds <= 10 + 20_000 / 200 + 80


def test_nothing_is_due_before_the_longest_hint():
    pace = Pace()
    first, second = pace.send(0, 1), pace.send(0.01, 2)
    pace.refused(first, 0.02, 7)
    pace.refused(second, 0.03, 0.1)
    assert pace.next_send() == pytest.approx(7.02)
