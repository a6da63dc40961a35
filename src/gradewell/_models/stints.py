"""The requests sent between two pauses, and what they show of a provider's quota."""

from collections import deque
from dataclasses import dataclass, field

_HISTORY = 2000


@dataclass(slots=True, eq=False)
class Sent:
    at: float
    in_flight: int  # with this one
    stint: "Stint"
    refused: bool = False


@dataclass(slots=True, eq=False)
class Stint:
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
        """Up to the first refused request, and with it."""
        sent = list(self.sent)
        return sent[: next((i for i, each in enumerate(sent) if each.refused), len(sent)) + 1]


def refill_rate(burst: list[Sent], run: list[Sent]) -> float:
    """Of the token bucket that would have run dry at the end of both."""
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
