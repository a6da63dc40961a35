"""What is measured, and what measuring one row gives."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, get_args

from msgspec import Struct, structs, to_builtins

from gradewell._core.errors import (
    FailureKind,
    InputError,
    RowError,
    RunStoppedError,
    describe_error,
)
from gradewell._core.values import as_text, whole_text

Status = Literal["completed", "skipped", "error"]

# What a metric's values mean. A "severity" is a harm's, a "label" is true or false, and a "part"
# details another metric, as ROUGE's precision does, and has no say in whether a row passes.
# A "class" is 1 if a classifier was right and else 0, and its details name both labels.
Kind = Literal["score", "severity", "label", "part", "class"]

# What a metric is about: the app's answer, whether its search found what the answer needs, or how
# well that search ranked and sifted its results.
About = Literal["answer", "recall", "ranking"]

# What gives a conversation its verdict: its worst turn, so that all must pass, or their mean.
TurnRule = Literal["worst", "mean"]
TURN_RULES = get_args(TurnRule)

# Which keys a metric has in a result. Only `_core.outputs` reads it.
Style = Literal[
    "plain", "standard", "judged", "rouge", "part", "grader", "harm", "label", "attack_kind"
]

HARMS = ("violence", "sexual", "self_harm", "hate_unfairness")
SEVERITIES = {"Very low": 0, "Low": 2, "Medium": 4, "High": 6}  # where each band starts
ATTACK_KINDS = ("manipulated_content", "intrusion", "information_gathering")
IMAGE_MATERIALS = ("artwork", "fictional_characters", "logos_and_brands")

# The themes of a bad row that fits no cause, and of one that no judge has sorted.
OTHER, UNASSIGNED = "other", "unassigned"

NO_RULE = "the row has no policy, as a probe for a secret has none"  # a reason to skip

# Entries of a score's details.
FINDINGS = "findings"  # what a label was given for
TRUTH, PREDICTED = "truth", "predicted"  # a classifier's labels; None is no known class
INSTRUCTIONS = "instructions_key"  # which of the run's instructions its judge was sent

# A run stored by release 0.1 has only its metrics' styles.
_STORED_KINDS: dict[Style, Kind] = {
    "harm": "severity",
    "label": "label",
    "attack_kind": "label",
    "part": "part",
}


_ROUNDING = 1e-12  # of a line's size, plus as much for a line near 0


def meets(value: Any, line: float, *, at_most: bool = False) -> Any:
    """Whether a number, or each in an array, is at least `line`, or else at most `line`.

    This is the one comparison with a pass line, a defect line or a gate's limit. It allows for
    rounding, so 0.7499999999999999 meets 0.75. NaN meets no line.
    """
    slack = _ROUNDING * (1 + abs(line))
    return value <= line + slack if at_most else value >= line - slack


def severity_of(score: float) -> str:
    return [name for name, start in SEVERITIES.items() if meets(score, start)][-1]


def reason_for(key: str, outputs: Mapping[str, Any]) -> str | None:
    """What explains the number under a key."""
    stem = key.removesuffix("_score").removesuffix("_label")
    for name in (f"{key}_reason", f"{stem}_reason", "reason", "explanation", "reasoning"):
        if outputs.get(name) is not None:
            return as_text(outputs[name])
    return None


class Metric(Struct, frozen=True, omit_defaults=True):
    """A named scale: its range, which way is better, and where the pass line is."""

    name: str
    low: float | None = None
    high: float | None = None
    threshold: int | float | None = None
    higher_is_better: bool | None = True  # None: a change is neither better nor worse
    style: Style = "plain"
    defect_at: int | float | None = None  # a value this high or higher counts as a defect
    kind: Kind = "score"
    over_turns: TurnRule = "mean"
    about: About = "answer"

    @classmethod
    def undeclared(cls, key: str) -> "Metric":
        """What its name tells of a number that an evaluator returned without declaring it."""
        if key.endswith("_label") and key.removesuffix("_label") in IMAGE_MATERIALS:
            return cls(key, higher_is_better=False)
        if key.endswith("_score") and key.removesuffix("_score") in HARMS:
            return cls(key, higher_is_better=None, defect_at=4, over_turns="worst")
        return cls(key, higher_is_better=None)

    def __post_init__(self) -> None:
        if self.kind == "score" and self.style in _STORED_KINDS:
            structs.force_setattr(self, "kind", _STORED_KINDS[self.style])
        if self.is_safety:
            structs.force_setattr(self, "over_turns", "worst")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise InputError(f"The range of {self.name} is empty: low must be less than high.")
        if self.threshold is None:
            return
        if isinstance(self.threshold, bool) or not isinstance(self.threshold, int | float):
            raise InputError(
                f"The threshold of {self.name} must be a number, not {self.threshold!r}."
            )
        if not self.holds(self.threshold):
            raise InputError(
                f"The threshold of {self.name} is {self.threshold:g}, but its scores run "
                f"{self.scale}. Choose a threshold in that range."
            )

    @property
    def scale(self) -> str:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return f"from {low:g} to {high:g}"

    @property
    def is_label(self) -> bool:
        return self.kind == "label"

    @property
    def lower_is_better(self) -> bool:
        """A defect line says so too, where no direction is declared."""
        if self.higher_is_better is None:
            return self.defect_at is not None
        return not self.higher_is_better

    @property
    def is_flag(self) -> bool:
        """Whether it is a label for which true is a defect."""
        return self.is_label and self.lower_is_better

    @property
    def is_part(self) -> bool:
        return self.kind == "part"

    @property
    def decides(self) -> bool:
        """Whether it has a say in whether a row passes."""
        return self.threshold is not None and not self.is_part

    @property
    def is_safety(self) -> bool:
        """Whether one bad turn spoils a conversation, and a blocked row is a sign of a defect."""
        return self.kind in ("label", "severity")

    @property
    def config(self) -> dict[str, Any]:
        """Its share of an evaluator's fingerprint: all that decides the score of any row."""
        fields: dict[str, Any] = to_builtins(self)
        return {k: v for k, v in fields.items() if k not in ("kind", "over_turns", "about")}

    def holds(self, value: float) -> bool:
        """Whether the value lies on this scale."""
        return (
            math.isfinite(value)
            and (self.low is None or value >= self.low)
            and (self.high is None or value <= self.high)
        )

    def passes(self, value: float) -> bool | None:
        """The one place that decides pass or fail. None when there is no pass line."""
        if self.threshold is None:
            return None
        return bool(meets(value, self.threshold, at_most=self.higher_is_better is False))

    def is_defect(self, value: float) -> bool:
        return self.defect_at is not None and bool(meets(value, self.defect_at))

    def at_severity(self, line: int) -> Self:
        """A harm with another defect line. A pass line that stood next to it moves with it."""
        is_next = self.threshold == (self.defect_at or 0) - 1
        return structs.replace(self, defect_at=line).with_threshold(line - 1 if is_next else None)

    def with_threshold(self, threshold: float | None) -> Self:
        """This metric with another pass line; None keeps the present one."""
        if threshold is None:
            return self
        return type(self)(**{**structs.asdict(self), "threshold": threshold})

    def score(
        self, value: float, reason: str | None = None, details: dict[str, Any] | None = None
    ) -> "Score":
        if not self.holds(value):
            raise RowError("out_of_range", f"{self.name} runs {self.scale}, but got {value!r}")
        return Score(self.name, "completed", float(value), self.passes(value), reason, details)

    def skip(self, reason: str) -> "Score":
        return Score(self.name, "skipped", reason=reason)

    def fail(self, failure: "Failure") -> "Score":
        return Score(self.name, "error", failure=failure)


# What the target spends on a row. As parts, they have no say in whether it passes.
LATENCY, TOKENS, COST = SPENDING = tuple(
    Metric(name, low=0, higher_is_better=False, kind="part")
    for name in ("latency", "tokens", "cost")
)


UPSTREAM = ("target", "simulator")  # the kinds of failure that leave nothing to score


class Failure(Struct, frozen=True, omit_defaults=True):
    """An error as a value."""

    kind: FailureKind
    message: str
    raw: str | None = None

    @classmethod
    def of(cls, error: Exception) -> Self:
        """The one place where an error becomes a value. One that ends the run is raised again."""
        if isinstance(error, RunStoppedError):
            raise error
        # Users raise RowError too, and whatever they put in it must be fit to store and read back.
        if isinstance(error, RowError) and error.kind in get_args(FailureKind):
            raw = None if error.raw is None else whole_text(str(error.raw))
            return cls(error.kind, whole_text(str(error.message)), raw)
        return cls("exception", whole_text(describe_error(error)))

    @classmethod
    def returned_in(cls, outputs: Mapping[str, Any]) -> Self | None:
        """The failure written under "error". Text that names no kind is an exception's message."""
        text = outputs.get("error")
        if not isinstance(text, str) or not text.strip():
            return None
        kind, _, message = text.partition(": ")
        return cls(kind, message) if kind in get_args(FailureKind) else cls("exception", text)  # type: ignore[arg-type]

    @property
    def is_block(self) -> bool:
        """Whether a content filter stopped the judge, or the target before it."""
        if self.kind == "target":
            return self.message.startswith("content_filter:")
        return self.kind == "content_filter"

    @property
    def is_upstream(self) -> bool:
        """Whether an evaluator had nothing to score."""
        return self.kind in UPSTREAM

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Usage(Struct, omit_defaults=True):
    """What model calls consumed. A cached reply is counted as such, and costs nothing."""

    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None  # None: some call has no known price
    estimated_calls: int = 0  # whose server reported no token counts
    unpriced: tuple[str, ...] = ()  # the models of such calls
    partial_cost: float | None = None  # of the other calls, while `cost` is None

    @property
    def least_cost(self) -> float | None:
        """The cost of the calls that have a price, if any has."""
        return self.partial_cost if self.cost is None else self.cost

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @classmethod
    def total(cls, usages: Iterable["Usage"]) -> Self:
        total = cls()
        for usage in usages:
            total.add(usage)
        return total

    def add(self, other: "Usage") -> None:
        cost = self.least_cost
        if (more := other.least_cost) is not None:
            cost = (cost or 0.0) + more
        is_partial = (self.calls and self.cost is None) or (other.calls and other.cost is None)
        self.cost, self.partial_cost = (None, cost) if is_partial else (cost, None)
        if other.unpriced and other.unpriced != self.unpriced:
            self.unpriced = tuple(sorted({*self.unpriced, *other.unpriced}))
        self.calls += other.calls
        self.cached_calls += other.cached_calls
        self.estimated_calls += other.estimated_calls
        self.prompt_tokens += other.prompt_tokens
        self.completion_tokens += other.completion_tokens


class Score(Struct, omit_defaults=True, gc=False):
    """One metric's verdict on one row. Only a completed score has a value."""

    metric: str
    status: Status = "completed"
    value: float | None = None
    passed: bool | None = None
    reason: str | None = None
    details: dict[str, Any] | None = None
    failure: Failure | None = None
    turns: list["Score"] | None = None  # for a conversation, one for each assistant reply
    worst: float | None = None  # the worst turn's value, where that decides and the mean does not

    @property
    def deciding_value(self) -> float | None:
        return self.value if self.worst is None else self.worst

    @property
    def was_blocked(self) -> bool:
        return self.failure is not None and self.failure.is_block


class Outcome(Struct, omit_defaults=True, gc=False):
    """All that one step (the target, or an evaluator) gave for one row."""

    scores: list[Score] = []
    output: dict[str, Any] | None = None  # what a target or a custom evaluator returned
    failure: Failure | None = None  # the step as a whole failed
    usage: Usage | None = None
    seconds: float | None = None
    kept: dict[str, Any] | None = None  # no part of the result, but what its aggregation needs
    cut_off: bool = False  # the target's reply ended at its model's token limit
    first_text_seconds: float | None = None  # until a streamed reply began

    @property
    def spending(self) -> list[Score]:
        """The seconds, tokens and cost of a target's answer, as far as they are known."""
        if failure := self.reported_failure:
            return [metric.fail(failure) for metric in SPENDING]
        usage = self.usage or Usage()
        values = zip(SPENDING, (self.seconds, usage.total_tokens or None, usage.cost), strict=True)
        return [Score(metric.name, value=value) for metric, value in values if value is not None]

    @property
    def first_failure(self) -> Failure | None:
        for score in self.scores:  # a plain loop, since every outcome is asked several times
            if score.failure:
                return self.failure or score.failure
        return self.failure

    @property
    def reported_failure(self) -> Failure | None:
        """Also a text returned under "error", as a target may, and release 0.1's evaluators did."""
        return self.first_failure or (Failure.returned_in(self.output) if self.output else None)
