"""The pace against simulated providers. All times here are virtual."""

import itertools
import random

import pytest

from gradewell._models.limits.pace import Pace
from tests.models.quota_simulation import (
    bucket,
    count_met,
    crowd,
    fixed,
    outcomes,
    shapes,
    simulate,
    sliding,
)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "size", "hint"),
    [
        *itertools.product([bucket], [20, 100], ["ms", "one", "none"]),
        *itertools.product([bucket], [5], ["ms", "none"]),
        *itertools.product([fixed, sliding], [1], ["ms", "one"]),
        *itertools.product([fixed, sliding], [60], ["ms", "ceil", "none"]),
        (crowd, 0.2, "ms"),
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


def test_most_shapes_of_quota_are_kept_up_with():
    results = list(outcomes(shapes()))
    assert len(results) == 198
    assert count_met(results) >= 170
    assert min(share for share, _ in results) >= 0.7


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("hint", ["ms", "one", "none"])
def test_an_outage_is_not_taken_for_the_quota(hint, late):
    quota = bucket(50, 50)
    seconds, _ = simulate(
        lambda now, *rest: 40 - now if 20 < now < 40 else quota(now, *rest), 4000, hint, late
    )
    assert seconds <= 20 + 4000 / 50 / 0.9


@pytest.mark.parametrize("seed", range(20))
def test_answers_in_any_order_leave_it_a_rate(seed):
    chance, pace = random.Random(seed), Pace()
    now, out, refused_share = 0.0, [], chance.random()
    for _ in range(500):
        if out and chance.random() < 0.5:
            sent = out.pop(chance.randrange(len(out)))
            now += chance.choice([0, 0.01, 1])
            if chance.random() < refused_share:
                pace.refused(sent, now, chance.choice([None, 0.001, 0.3, 1, 60]))
            else:
                pace.replied()
        else:
            now = max(now, pace.next_send())
            out.append(pace.send(now, len(out) + 1))
        assert 1 / 60 <= pace.rate < 3000
        assert pace.most_in_flight >= 1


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
