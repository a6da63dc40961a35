"""Finds a provider's quota from its 429s. There is no I/O here: every method is told the time.

A refusal pauses all requests. When the pause ends the rate is set from what got through, and it
then creeps up, ever faster, until the provider refuses again. The dearer a refusal is, in requests
or in time, the slower it creeps. The constants are tuned in tests/models/quota_simulation.py.
"""

import math
from collections import deque
from dataclasses import dataclass, field

_HISTORY = 2000  # requests that a stint remembers
_FIRST_RATE = 400.0  # a second
_FIRST_WAVE = 32  # requests whose fate is awaited before more are sent,
_FIRST_WAIT = 0.3  # for this many seconds at most
_RAMP = 30.0  # added to the rate by each reply, until it is first cut
_TOP_RATE = 1200.0  # plus two a reply; any faster, hundreds are out before a 429 is read
_TOLERATED = 0.1  # refusals for each reply that are put down to chance
_MOST_CREDIT = 5.0  # refusals that can be saved up
_MOST_DEBT = 12.0
_HASTE = 12.0  # the least patience
_LONGEST_LAG = 2.0


@dataclass(slots=True, eq=False)
class Sent:
    at: float
    in_flight: int  # with this one
    stint: "Stint"
    refused: bool = False


@dataclass(slots=True, eq=False)
class Stint:
    """The requests sent between two pauses."""

    sent: deque[Sent] = field(default_factory=lambda: deque(maxlen=_HISTORY))
    refusals: int = 0
    lag: float = 0.0  # seconds that the first refusal took to come
    hint: float = 0.0  # the longest

    @property
    def accepted(self) -> int:
        return max(0, len(self.sent) - self.refusals)

    @property
    def is_costly(self) -> bool:
        """Whether the hint was a second or two, which may be far more than the provider needs."""
        return self.hint in (1, 2)

    def run(self) -> list[Sent]:
        """The requests up to and including the first that was refused."""
        sent = list(self.sent)
        return sent[: next((i for i, each in enumerate(sent) if each.refused), len(sent)) + 1]


def _refill_rate(burst: list[Sent], run: list[Sent]) -> float:
    """The refill rate of the token bucket that would have run dry at the end of both."""
    rate = 0.0
    for _ in range(10):
        size = max(1.0, _drawn(burst[:-1], rate), int(_drawn(burst, rate) - 0.01))
        rate = max(
            (len(run) - i - size) / max(run[-1].at - each.at, 1e-4)
            for i, each in enumerate(run[:-1])
        )
    return rate


def _drawn(run: list[Sent], rate: float) -> float:
    """Tokens missing from a bucket with this refill rate, after the run."""
    return max(
        (len(run) - i - rate * (run[-1].at - each.at) for i, each in enumerate(run)), default=0.0
    )


class Pace:
    def __init__(self, resume_at: float = -math.inf) -> None:
        self.resume_at = resume_at
        self._base = _FIRST_RATE
        self._patience: float | None = None  # replies in which the rate grows by a tenth
        self._replies = 0  # since the rate was set
        self._credit = 2.0
        self._due = -math.inf
        self._stint = Stint()
        # Since the rate was set:
        self._set_at: float | None = None
        self._accepted = 0
        self._fruitless = 0  # stints in a row in which nothing got through
        self._is_blocked = False  # so that one request at a time is enough to find out
        # From costly pauses:
        self._burst: list[Sent] = []  # the shortest run
        self._runs: deque[int] = deque(maxlen=4)
        self._throughputs: deque[float] = deque(maxlen=4)
        self._failed_cuts = 0
        # For a cap on concurrency:
        self._crowd: int | None = None  # in flight at the first refusal; 0 once ruled out
        self._cap: int | None = None
        self._before_cap: Stint | None = None

    @property
    def rate(self) -> float:
        if self._patience is None:
            rate = self._base + _RAMP * self._replies
        else:
            rate = self._base * (1 + 0.05 * (self._replies / self._patience) ** 2) ** 2
        return min(rate, _TOP_RATE + 2 * self._replies)

    @property
    def most_in_flight(self) -> float:
        if self._is_blocked:
            return 1
        if self._cap is None:
            return math.inf
        return self._cap + int((self._replies / (75 * self._cap)) ** 4)

    def next_send(self) -> float:
        if self._stint.refusals:
            return self.resume_at
        is_first_wave = self._patience is None and len(self._stint.sent) == _FIRST_WAVE
        is_awaited = is_first_wave and self._replies < 0.85 * _FIRST_WAVE
        return max(self.resume_at, self._due + _FIRST_WAIT * is_awaited)

    def send(self, now: float, in_flight: int) -> Sent:
        if self._set_at is None:
            self._set_at = now
        if self._stint.refusals:
            self._review(self._stint, now)
            self._stint, self._due = Stint(), now
        rate = self.rate
        lateness = 0.02 if rate > 1000 else 0.001  # of a timer, which the next request makes up
        self._due = max(self._due, now - lateness) + 1 / rate
        sent = Sent(now, in_flight, self._stint)
        self._stint.sent.append(sent)
        return sent

    def replied(self) -> None:
        self._replies += 1
        self._is_blocked = False
        self._credit = min(_MOST_CREDIT, self._credit + _TOLERATED)

    def refused(self, sent: Sent, now: float, hint: float | None) -> None:
        stint = sent.stint
        if not stint.refusals:
            stint.lag = min(now - sent.at, _LONGEST_LAG)
        sent.refused = True
        stint.refusals += 1
        stint.hint = max(stint.hint, hint or 0.0)
        self._credit = max(-_MOST_DEBT, self._credit - 1)
        self.resume_at = max(self.resume_at, now + (hint or self._own_pause(stint)))
        if self._credit < 0:  # hear what became of the rest before judging
            self.resume_at = max(self.resume_at, self._stint.sent[-1].at + stint.lag)

    def _own_pause(self, stint: Stint) -> float:
        """Without a hint: half a request's gap, and more each time that nothing gets through."""
        if stint.accepted:
            return min(0.5 / self.rate, 1.0)
        return min(0.03 * 1.6 ** min(self._fruitless, 20), max(1.0, min(self._fruitless / 4, 5.0)))

    def _review(self, stint: Stint, now: float) -> None:
        self._accepted += stint.accepted
        self._fruitless = 0 if stint.accepted else self._fruitless + 1
        self._is_blocked = self._fruitless > 1
        if self._has_met_cap(stint):
            self._before_cap = self._before_cap or stint
            span = stint.sent[-1].at - stint.sent[0].at
            rate = 1.3 * stint.accepted / span if stint.accepted > 50 and span else self.rate
            # With even gaps, or a bucket would look like a cap.
            self._set(rate, _HASTE + 30 * (self._cap or 0), now)
        elif (earlier := self._before_cap) and earlier.is_costly and earlier.accepted:
            self._before_cap = None  # it was no cap, so that stint showed a rate after all
            self._after_costly_pause(earlier, now)
        elif not stint.accepted:
            return
        elif stint.is_costly:
            self._after_costly_pause(stint, now)
        elif self._credit < 0:
            self._after_cheap_pause(stint, now)

    def _has_met_cap(self, stint: Stint) -> bool:
        """Whether every refusal so far has come with about the same number in flight."""
        crowd = stint.run()[-1].in_flight
        if self._crowd is None:
            self._crowd = crowd
        elif not 1 < self._crowd <= crowd <= 1.1 * self._crowd + 1:
            self._crowd, self._cap = 0, None
        elif self._cap or stint.is_costly or self._accepted >= 2 * crowd > 4:
            self._cap = self._crowd - 1
        return self._cap is not None

    def _after_cheap_pause(self, stint: Stint, now: float) -> None:
        """The pause lost no quota, so what got through, pauses included, is the quota."""
        throughput = self._accepted / max(now - (self._set_at or 0.0), 1e-4)
        rate = self.rate
        is_near = rate < 1.5 * throughput
        base = min(
            0.95 * rate,
            max(0.97 * throughput, 0.9 * rate if is_near else min(rate, self._base) / 16),
        )
        debt, self._credit = -self._credit, 0.0
        self._set(
            base,
            _HASTE + 5 * debt + base * (0.3 + 10 * stint.lag if is_near else 5 * stint.lag),
            now,
        )

    def _after_costly_pause(self, stint: Stint, now: float) -> None:
        """Each pause may lose a second's quota, so few must do, and then it is best not to ask."""
        run, burst, rate = stint.run(), self._burst, self.rate
        throughput = stint.accepted / (now - stint.sent[0].at)
        self._runs.append(len(run))
        if not burst:  # perhaps a stray: start lower, but climb at once
            self._burst = run
            base = min(rate, math.sqrt(throughput * rate), 7 * throughput)
            self._set(base, _HASTE + base * (0.3 + 2 * stint.lag), now)
            return
        if 1 < len(run) < len(burst):
            self._burst, burst, run = run, run, burst
        self._throughputs.append(throughput)
        proven = max(self._throughputs)
        was_holding = (self._patience or 0) > 10 * self._base
        if was_holding:
            self._failed_cuts = self._failed_cuts + 1 if rate < 1.01 * self._base else 0
        is_erratic = max(self._runs) > 1.5 * min(self._runs) and self._credit > -_MOST_DEBT / 2
        rush = min(40 * stint.accepted, (1 + stint.accepted / 8) / max(stint.lag, 1e-4))
        if self._failed_cuts > 2 and is_erratic and len(run) < 60:
            self._set(_TOP_RATE, _HASTE, now)  # slowing down does not help: it is chance
        elif was_holding and len(burst) < 5 and rate < 1.3 * self._base:  # no burst: it was close
            self._hold(0.92 * rate, now)
        elif len(run) > 1.15 * len(burst) + 0.5:  # going slower got more through: a bucket
            refill = max(proven, _refill_rate(burst, run))
            self._hold(min(0.97 * refill, 0.95 * rate), now)
        elif stint.accepted >= 8 * stint.refusals and rush > 10 * stint.accepted:
            self._set(rush, 4 * _HASTE + stint.accepted, now)  # a window: fill it at once
        else:
            self._hold(min(0.98 * stint.accepted / stint.hint, 0.95 * rate), now)

    def _hold(self, rate: float, now: float) -> None:
        self._set(rate, _HASTE + 30 * rate, now)

    def _set(self, rate: float, patience: float, now: float) -> None:
        self._base = max(rate, 1 / 60)
        self._patience, self._replies = patience, 0
        self._set_at, self._accepted = now, 0
