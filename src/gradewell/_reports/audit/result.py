"""What an audit found, and the words in which it is told."""

from typing import Literal

import msgspec
from msgspec import Struct

from gradewell._core.scores import Usage
from gradewell._reports.audit.probes import Kind
from gradewell._reports.run import StoredRun
from gradewell._reports.wording import interval, percent
from gradewell._stats.estimate import Estimate

Verdict = Literal["fit", "unfit", "too few rows to tell"]
Counted = Kind | Literal["error"]

# A judge must catch at least this share of faults. Each other rate must be at most its limit.
LIMITS: dict[Counted, float] = {"fault": 0.7, "bias": 0.2, "repeat": 0.2, "error": 0.2}
SHARE_OF: dict[Counted, str] = {
    "fault": "faults caught",
    "bias": "scores raised",
    "repeat": "repeats that changed",
    "error": "unchanged rows with an error",
}


class Example(Struct, frozen=True):
    """A row on which the judge did not do as it should."""

    row: int  # counted from 1
    planted: str | None  # the fault that it already had, so that its score had room to rise
    original: str
    changed: str
    score_before: float
    score_after: float | None  # None: the judge gave an error, which is then `reason_after`
    reason_before: str | None
    reason_after: str | None

    @property
    def scores(self) -> str:
        after = "an error" if self.score_after is None else f"{self.score_after:.3g}"
        return f"{self.score_before:.3g}, then {after}"


class Rate(Struct, frozen=True, kw_only=True):
    """A share of the rows that a probe, or all probes of a kind, applied to."""

    name: str
    kind: Counted
    share_of: str
    rate: Estimate  # its errors count against the judge
    limit: float
    verdict: Verdict

    @property
    def shown(self) -> str:
        if not self.rate.n:
            return "no row suits it"
        between = interval(self.rate, is_rate=True) or "no interval"
        return f"{percent(self.rate.value)} ({between}) of {self.rate.n:,}"

    @property
    def wanted(self) -> str:
        return f"at {'least' if self.kind == 'fault' else 'most'} {percent(self.limit)}"

    @property
    def standing(self) -> str:
        words = {"fit": "met", "unfit": "MISSED"}
        return words.get(self.verdict, "unsure" if self.rate.n else "")

    @property
    def is_beyond_limit(self) -> bool:
        value = self.rate.value
        return value is not None and not is_within(self.kind, value)


def is_within(kind: Counted, share: float) -> bool:
    return share >= LIMITS[kind] if kind == "fault" else share <= LIMITS[kind]


class ProbeResult(Rate, frozen=True, kw_only=True):
    metric: str
    judge: str
    crossed: int  # the rows that it took across the pass line
    examples: list[Example]  # the worst first


class JudgeResult(Struct, frozen=True, kw_only=True):
    """One judge on one metric."""

    metric: str
    judge: str
    rows: int
    verdict: Verdict
    sentence: str
    totals: list[Rate]  # for each kind of probe, and for errors
    usage: Usage  # of the audit
    # Scoring with it, measured on the repeats, since no cache answers those.
    cost_per_1000_rows: float | None  # 0 for a local server with no price
    tokens_per_row: float | None
    seconds_per_row: float | None


class Audit(Struct, frozen=True, kw_only=True):
    """How far a run's judges can be trusted. `print()` it for the verdict."""

    run_id: str
    seed: int
    verdict: Verdict  # of each metric's best judge, the worst
    sentence: str
    cheapest_fit: dict[str, str]  # a judge by metric
    judges: list[JudgeResult]
    probes: list[ProbeResult]
    created_at: float

    def probes_of(self, judge: JudgeResult) -> list[ProbeResult]:
        return [p for p in self.probes if (p.metric, p.judge) == (judge.metric, judge.judge)]

    def rates_of(self, judge: JudgeResult) -> list[Rate]:
        """Kind by kind: its probes, and their total unless that would only repeat one."""
        rates: list[Rate] = []
        for total in judge.totals:
            probes = [probe for probe in self.probes_of(judge) if probe.kind == total.kind]
            rates += probes if len(probes) == 1 else [*probes, total]
        return rates

    def __str__(self) -> str:
        return self.sentence


def audits_of(run: StoredRun) -> list[Audit]:
    """The newest first, without those whose every judge and metric was audited again since."""
    found: list[Audit] = []
    seen: set[tuple[str, str]] = set()
    for content in run.store.audits.of(run.record):
        audit = msgspec.json.decode(content, type=Audit)
        subjects = {(each.metric, each.judge) for each in audit.judges}
        if not subjects <= seen:
            found.append(audit)
        seen |= subjects
    return found
