"""Providers with quotas, and a run against them in virtual time."""

import heapq
import math
import random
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


def crowd(rate, _span=None):
    return lambda now, cost, in_flight: 0.1 if in_flight >= rate * LATENCY else 0


HINTS = {
    "ms": lambda wait: math.ceil(wait * 1000) / 1000,
    "one": lambda wait: 1.0,
    "ceil": lambda wait: float(math.ceil(wait)),
    "none": lambda wait: None,
}


def simulate(provider, rows, hint="ms", late=False, seed=0, cost=lambda chance: 1):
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
            heapq.heappush(serving, now + LATENCY)
        back = now + (0.002 if wait and not late else LATENCY + 0.002)
        heapq.heappush(pending, (back, requests, pace.send(now, in_flight), wait))
    return now, requests / rows
