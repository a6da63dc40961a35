"""Finds a provider's quota from its 429s. There is no I/O here: every method is told the time.

Evenly spaced requests at the quota's rate suit a bucket and a window alike, so only that rate is
sought. A refusal pauses all requests, and narrows a bracket around it. Sending resumes at the
bracket's foot and creeps up, ever faster, until the provider refuses again. The narrower the
bracket and the dearer the pause, the slower it creeps.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace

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
_MOST_PATIENCE = 60.0  # for each request that a pause cost
_MARGIN = 0.97  # of a rate that was refused
_SMALL_BURST = 3  # too few requests to measure a rate by
_PROMPT = 0.05  # seconds; a slower refusal idles the provider while the rest are awaited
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

    began: float = 0.0
    sent: deque[Sent] = field(default_factory=lambda: deque(maxlen=_HISTORY))
    accepted: int = 0  # or not yet refused
    refusals: int = 0
    lag: float = 0.0  # seconds that the first refusal took to come
    hint: float = 0.0  # the longest
    rate: float = 0.0  # at its end
    had_crept: bool = False  # above the rate that was last set
    # Both of these move on for as long as later stints get nothing through.
    shut_until: float = 0.0  # when the provider is last known to have had no room
    ended: float = 0.0  # with its pause

    @property
    def is_hint_coarse(self) -> bool:
        """Whether the hint was a second or two, which may be far more than the provider needs."""
        return self.hint in (1, 2)

    @property
    def seconds(self) -> float:
        return max(self.ended - self.began, 1e-4)

    @property
    def throughput(self) -> float:
        return self.accepted / self.seconds

    @property
    def window_rate(self) -> float:
        """The quota, if this stint filled one window. Windows last whole seconds."""
        return self.accepted / int(self.seconds) if self.seconds > 1 else self.throughput

    @property
    def safe_rate(self) -> float:
        """A rate at which few requests are out before a refusal is read."""
        return (8 + self.accepted / 20) / max(self.lag, 1e-4)

    @property
    def burst(self) -> int:
        """How many requests got through before the first was refused."""
        forgotten = self.accepted + self.refusals - len(self.sent)
        return forgotten + len(self.run()) - 1

    def ceiling(self, burst: int) -> float:
        """A rate that the quota does not exceed: that of the last `burst` to get through."""
        times = [each.at for each in self.sent if not each.refused and each.at < self.shut_until]
        if burst > _SMALL_BURST and len(times) >= 0.85 * burst:
            count, since = len(times[-burst:]), times[-burst:][0]
        elif burst > len(times) and self.accepted > len(self.sent):
            count, since = self.accepted, self.began
        else:
            return self.rate
        return min(self.rate, count / max(self.shut_until - since, 1e-4))

    def run(self) -> list[Sent]:
        """The requests up to and including the first that was refused."""
        sent = list(self.sent)
        return sent[: next((i for i, each in enumerate(sent) if each.refused), len(sent)) + 1]


@dataclass(frozen=True, slots=True)
class Bracket:
    """What the stints so far show of the quota, in requests a second."""

    low: float
    high: float
    first: Stint  # whose run shows the burst that the provider allows
    failed_cuts: int = 0  # in a row: refusals that came before the rate had crept up again
    runs: tuple[int, ...] = ()  # the lengths of the latest

    @property
    def width(self) -> float:
        return max(math.log(self.high / self.low), 0.01)

    @property
    def is_chance(self) -> bool:
        """Whether slowing down does not help, and refusals come at no regular point."""
        return self.failed_cuts > 2 and max(self.runs) > max(10, 1.5 * min(self.runs))

    def after(self, stint: Stint) -> "Bracket":
        burst = self.first.burst
        low, high = stint.throughput, stint.ceiling(burst)
        taken = [each for each in stint.sent if not each.refused]
        if len(taken) > burst + 1:
            low = max(low, _refill_rate(self.first.run(), taken))
        if burst > _SMALL_BURST:
            if abs(stint.accepted - burst) <= 0.1 * burst:
                low = max(low, stint.window_rate)
            is_same_ceiling = math.isclose(high, self.high, rel_tol=0.07)
            if is_same_ceiling and stint.had_crept and stint.accepted > 1.15 * burst:
                low = max(low, min(high, self.high))
        if 2 * high < max(low, self.low if self.runs else 0):  # an outage, or a new quota
            low, high = stint.throughput, stint.rate
        else:  # an earlier bound stands unless this stint contradicts it
            low = max(low, self.low) if self.low < high else low
            high = min(high, self.high) if self.high > _MARGIN * low else high
        failed_cuts = self.failed_cuts + 1 if self.is_chance or not stint.had_crept else 0
        runs = (*self.runs[-3:], len(stint.run()))
        return Bracket(min(low, high), high, self.first, failed_cuts, runs)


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
        self._fruitless = 0  # stints in a row in which nothing got through
        self._is_blocked = False  # so that one request at a time is enough to find out
        self._fruitful: Stint | None = None  # the last stint in which something did
        self._bracket: Bracket | None = None
        self._earlier: Bracket | None = None  # before that stint
        # For a cap on concurrency:
        self._accepted = 0  # since the rate was set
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
        if self._stint.refusals:
            self._review(self._stint, now)
            self._stint, self._due = Stint(), now
        if not self._stint.sent:
            self._stint.began = now
        rate = self.rate
        lateness = 0.02 if rate > 1000 else 0.001  # of a timer, which the next request makes up
        self._due = max(self._due, now - lateness) + 1 / rate
        sent = Sent(now, in_flight, self._stint)
        self._stint.sent.append(sent)
        self._stint.accepted += 1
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
        stint.accepted -= 1
        stint.refusals += 1
        stint.hint = max(stint.hint, hint or 0.0)
        exact_wait = hint if hint and hint % 1 else 0.0  # whole seconds are rounded up
        stint.shut_until = max(stint.shut_until, sent.at + exact_wait)
        self._credit = max(-_MOST_DEBT, self._credit - 1)
        self.resume_at = max(
            self.resume_at,
            now + (hint or self._own_pause(stint)),
            self._stint.sent[-1].at + stint.lag,  # hear what became of the rest before judging
        )

    def _own_pause(self, stint: Stint) -> float:
        """Without a hint: half a request's gap, and more each time that nothing gets through."""
        if stint.accepted:
            return min(0.5 / self.rate, 1.0)
        return min(0.03 * 1.6 ** min(self._fruitless, 20), max(1.0, min(self._fruitless / 4, 5.0)))

    def _review(self, stint: Stint, now: float) -> None:
        stint.rate, stint.ended = self.rate, now
        stint.had_crept = stint.rate > 1.02 * self._base
        self._accepted += stint.accepted
        self._fruitless = 0 if stint.accepted else self._fruitless + 1
        is_shut = self._fruitless > (0 if stint.refusals > 2 else 1)
        self._is_blocked |= is_shut or stint.refusals > _FIRST_WAVE
        if stint.accepted:
            self._fruitful, self._earlier = stint, self._bracket
        elif self._fruitful:
            self._fruitful.shut_until, self._fruitful.ended = stint.shut_until, now
        if self._has_met_cap(stint):
            self._before_cap = self._before_cap or stint
            span = stint.sent[-1].at - stint.began
            rate = 1.3 * stint.accepted / span if stint.accepted > 50 and span else self.rate
            # With even gaps, or a bucket would look like a cap.
            self._set(rate, _HASTE + 30 * (self._cap or 0))
        elif (before := self._before_cap) and before.is_hint_coarse and before.accepted:
            self._before_cap = None  # it was no cap, so that stint showed a rate after all
            self._judge(before)
        elif (last := self._fruitful) and last.accepted:
            is_dear = last.is_hint_coarse or last.lag > _PROMPT
            if is_dear or self._credit < 0 or not self._earlier:
                self._judge(last)

    def _has_met_cap(self, stint: Stint) -> bool:
        """Whether every refusal so far has come with about the same number in flight."""
        crowd = stint.run()[-1].in_flight
        if self._crowd is None:
            self._crowd = crowd
        elif not 1 < self._crowd <= crowd <= 1.1 * self._crowd + 1:
            self._crowd, self._cap = 0, None
        elif self._cap or stint.is_hint_coarse or self._accepted >= 2 * crowd > 4:
            self._cap = self._crowd - 1
        return self._cap is not None

    def _judge(self, stint: Stint) -> None:
        if not self._earlier:
            self._search(stint)
            return
        self._bracket = bracket = self._earlier.after(stint)
        if bracket.is_chance and self._credit > -_MOST_DEBT / 2:
            self._bracket = replace(bracket, high=math.inf)
            self._set(min(max(2 * stint.rate, stint.safe_rate), _TOP_RATE), _HASTE)
            return
        rate = min(bracket.low, _MARGIN * bracket.high)
        # In requests. A pause of more than a second or so is the quota's doing, and loses none.
        cost = stint.refusals + rate * min(stint.ended - stint.sent[-1].at, 1.5)
        # Such that creeping across the bracket loses about as much as another pause would.
        patience = cost * min(_MOST_PATIENCE, bracket.width**-1.5)
        self._set(rate, patience + _HASTE / (1 + bracket.width))

    def _search(self, stint: Stint) -> None:
        """The first refusal may be a stray, and shows only the burst: start lower, climb fast."""
        throughput, high = stint.throughput, stint.ceiling(stint.burst)
        self._bracket = Bracket(min(stint.window_rate, high), high, stint)
        since_refusal = max(stint.sent[-1].at - stint.run()[-1].at, 1e-3)
        refill = (stint.accepted - stint.burst - 1) / since_refusal
        guess = min(4 * throughput, math.sqrt(throughput * stint.rate), stint.safe_rate)
        rate = min(max(throughput, refill, guess), stint.rate / 2)
        self._set(rate, 4 + 0.3 * rate + stint.accepted * stint.lag)

    def _set(self, rate: float, patience: float) -> None:
        self._base = max(rate, 1 / 60)
        self._patience, self._replies, self._accepted = patience, 0, 0
