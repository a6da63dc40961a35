"""Providers with quotas, and a run against them in virtual time.

`python -m tests.models.quota_simulation` counts the shapes of quota that the pace keeps up with.
"""

import heapq
import itertools
import math
import random
import statistics
from collections import deque

from gradewell._models.limits.pace import Pace

LATENCY = 0.2


def bucket(rate, burst):
    tokens, last = burst, 0.0

    def wait(now, cost, in_flight):
        nonlocal tokens, last
        tokens, last = min(burst, tokens + (now - last) * rate), now
        if tokens < cost:
            return (cost - tokens) / rate
        tokens -= cost
        return 0

    return wait


def fixed(rate, span, phase=0.7):
    used = {}

    def wait(now, cost, in_flight):
        window, into = divmod(now + phase * span, span)
        if used.get(window, 0) + cost > rate * span:
            return span - into
        used[window] = used.get(window, 0) + cost
        return 0

    return wait


def sliding(rate, span):
    times = deque()

    def wait(now, cost, in_flight):
        while times and times[0] <= now - span:
            times.popleft()
        if len(times) >= rate * span:
            return times[0] + span - now
        times.append(now)
        return 0

    return wait


def crowd(rate, latency=LATENCY):
    return lambda now, cost, in_flight: 0.1 if in_flight >= rate * latency else 0


HINTS = {
    "ms": lambda wait: math.ceil(wait * 1000) / 1000,
    "one": lambda wait: 1.0,
    "ceil": lambda wait: float(math.ceil(wait)),
    "none": lambda wait: None,
}


def simulate(provider, rows, hint="ms", late=False, seed=0, cost=lambda _: 1, latency=LATENCY):
    """The seconds that the rows took, and the requests sent for each."""
    chance, pace = random.Random(seed), Pace()
    now, waiting, in_flight, requests = 0.0, rows, 0, 0
    pending, serving = [], []
    while waiting or pending:
        most = 1 if requests == in_flight else min(256, pace.most_in_flight)  # the first goes alone
        due = max(now, pace.next_send()) if waiting and in_flight < most else math.inf
        if pending and pending[0][0] <= due:
            now, _, sent, wait = heapq.heappop(pending)
            in_flight -= 1
            if wait:
                waiting += 1
                pace.refused(sent, now, HINTS[hint](wait))
            else:
                pace.replied()
            continue
        now = due + (chance.uniform(0, 0.001) if due > now else 0)  # timers run late
        waiting, in_flight, requests = waiting - 1, in_flight + 1, requests + 1
        while serving and serving[0] <= now:
            heapq.heappop(serving)
        wait = provider(now, cost(chance), len(serving))
        if not wait:
            heapq.heappush(serving, now + latency)
        back = now + (0.002 if wait and not late else latency + 0.002)
        heapq.heappush(pending, (back, requests, pace.send(now, in_flight), wait))
    return now, requests / rows


def shapes(bursts=(1, 5, 20, 100), spans=(1, 10, 60), rates=(5, 20, 100), latencies=(LATENCY,)):
    for latency in latencies:
        kinds = [
            *itertools.product([bucket], bursts),
            *itertools.product([fixed, sliding], spans),
            (crowd, latency),
        ]
        yield from itertools.product(kinds, rates, ["ms", "one", "none"], [False, True], [latency])


def outcomes(grid, seed=0, rows=lambda rate: min(60 * rate, 6000) + 600):
    """For each shape, the share of its quota that was used, and the requests sent for each row."""
    for (kind, size), rate, hint, late, latency in grid:
        count = rows(rate)
        seconds, requests = simulate(kind(rate, size), count, hint, late, seed, latency=latency)
        yield count / seconds / rate, requests


def count_met(results):
    return sum(share >= 0.9 and requests <= 1.2 for share, requests in results)


if __name__ == "__main__":
    usual = list(shapes())
    others = list(shapes((2, 10, 50, 300), (2, 5, 30), (3, 12, 45, 150), (0.08, 0.7)))
    for name, grid, options in [
        ("The shapes of the tests", usual, {}),
        ("The same, on 600 rows", usual, {"rows": lambda _: 600}),
        ("Other shapes", others, {}),
    ]:
        counts = [count_met(outcomes(grid, seed, **options)) for seed in range(3)]
        print(f"{name}: {statistics.median(counts)} of {len(grid)}, the median of {counts}")
