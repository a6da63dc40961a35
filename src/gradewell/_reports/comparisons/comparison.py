"""What comparing a run with a baseline gives, and what ranking several runs does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct, structs

from gradewell._core.values import Fields
from gradewell._reports.measures import ByKey, Measure
from gradewell._reports.notebook import Card, Displayed, data_frame
from gradewell._reports.wording import counted, interval, money, number, percent, seconds
from gradewell._stats.estimate import Estimate

Verdict = Literal[
    "worse", "better", "gain in doubt", "changed", "no clear difference", "not compared"
]

POSITION = "position"
ASIDES = "With no say in the verdict"  # their heading
CHANGE_HEADINGS = "Before", "After", "Change", "95% interval", "Verdict"

_UNCLEAR = ("no clear difference", "not compared")


class Pairing(Struct, frozen=True):
    """Which row of the baseline is which row of the candidate."""

    by: str  # in words, such as 'the column "id"'
    in_baseline: Sequence[int]  # the position of each pair
    in_candidate: Sequence[int]
    only_in_baseline: list[int]
    only_in_candidate: list[int]
    other_questions: int = 0  # the pairs whose ids agree, though their questions do not

    @property
    def size(self) -> int:
        return len(self.in_baseline)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.in_baseline, self.in_candidate, strict=True))

    def pair(self, index: int) -> tuple[int, int]:
        return self.in_baseline[index], self.in_candidate[index]

    @property
    def is_by_position(self) -> bool:
        return self.by == POSITION


class Change(Struct, frozen=True):
    """One measure, over the rows that both runs scored."""

    measure: Measure
    n: int
    baseline: float | None
    candidate: float | None
    delta: float | None  # the candidate less the baseline
    low: float | None  # of its 95% interval
    high: float | None
    p_value: float
    adjusted_p_value: float  # for all the tests made together; the verdict goes by this
    method: str
    verdict: Verdict
    detectable: float | None  # a true change of this size would be found four times in five
    rows_up: int
    rows_down: int
    note: str = ""  # what the figures alone do not show, such as why a rise is not called better

    def amount(self, value: float | None, *, signed: bool = True) -> str:
        return self.measure.amount(value, signed=signed)

    def level(self, value: float | None) -> str:
        return self.measure.shown(value)

    @property
    def interval(self) -> str:
        return self.measure.interval(self.low, self.high)

    @property
    def explanation(self) -> str:
        """The verdict in plain words."""
        return f"{self._finding} {self.note}".rstrip()

    @property
    def _finding(self) -> str:
        label, rows = self.measure.label, counted(self.n, "row")
        if self.verdict == "not compared":
            return f"{label} cannot be compared: no row was scored in both runs."
        went = f"went from {self.level(self.baseline)} to {self.level(self.candidate)} on {rows}"
        if self.measure.is_total:
            return f"{label} {went if self.delta else 'is the same'}."
        if self.delta and abs(self.delta) < (least_change := self.measure.resolution):
            return f"{label} {went}. A change under {self.level(least_change)} cannot be measured."
        if self.adjusted_p_value < 0.05 and self.delta:
            return f"{label} {went}: more than chance. The true change is likely {self.interval}."
        if not self.rows_up and not self.rows_down:
            text = f"{label} is the same on all {rows}."
        elif self.p_value < 0.05:
            text = (
                f"{label} {went}. Alone that would count, but among this many tests it may be luck."
            )
        else:
            text = f"{label} {went}, which could be chance."
        if self.detectable is None:
            return f"{text} So few independent rows cannot show a change of any size."
        least = self.amount(self.detectable, signed=False)
        return f"{text} This many rows can reliably show a change of about {least} or more."


def cells_of(change: Change) -> list[str]:
    """Its label, and then what stands under CHANGE_HEADINGS."""
    levels, delta = map(change.level, (change.baseline, change.candidate)), change.delta
    return [change.measure.label, *levels, change.amount(delta), change.interval, change.verdict]


def _undirected(names: Iterable[str]) -> str:
    return f"{', '.join(names)} changed, but nothing says which way is better."


class RowChange(Struct, frozen=True):
    """A row that got worse: a score fell, or is gone."""

    baseline_position: int
    candidate_position: int
    baseline: Fields  # as in a result's rows
    candidate: Fields
    drops: dict[str, tuple[float, float]]  # the value before and after, by the measure's key
    query: str
    responses: tuple[str, str]  # before and after
    query_label: str = "query"  # a column's name, if the row has no query
    reasons: dict[str, str] = {}  # the candidate's, by the key of each measure that fell or is gone


class Comparison(Displayed, ByKey[Change]):
    """A dict of each metric's Change, by its key in `summary`, with more as attributes."""

    baseline: str  # a label: the run's name or id, or the file's
    candidate: str
    baseline_id: str | None
    candidate_id: str | None
    pairing: Pairing
    worst_rows: list[RowChange]  # the worst first
    warnings: list[str]
    problems: list[str]  # what the candidate lost or broke, whatever its means say
    overall: str  # one verdict on all the runs that were compared together; of one, its headline
    titles: dict[str, str]  # what pages call the metrics, by the names that a verdict has
    # Time and money, single classes and rates over repeats, which have no say in the verdict.
    asides: Mapping[str, Change] = MappingProxyType({})

    def __missing__(self, key: str) -> Change:
        with suppress(KeyError):
            return self.asides[key]
        return super().__missing__(key)

    @property
    def shown_asides(self) -> list[Change]:
        """All but the single classes of which nothing clear can be said."""
        changes = self.asides.values()
        return [
            c for c in changes if c.verdict not in _UNCLEAR or not isinstance(c.measure.of, str)
        ]

    def names(self, verdict: Verdict) -> list[str]:
        """The metrics with a verdict. A clear one on a mean or on any of its rates counts."""
        found = [change.measure.name for change in self.values() if change.verdict == verdict]
        if verdict in _UNCLEAR:
            clear = {each.measure.name for each in self.values() if each.verdict not in _UNCLEAR}
            found = [name for name in found if name not in clear]
        return list(dict.fromkeys(found))

    @property
    def headline(self) -> str:
        """What is missing or broken, and then all the verdicts in one sentence."""
        better, worse = len(self.names("better")), len(self.names("worse"))
        if worse:
            found = f"is worse on {counted(worse, 'metric')}, and better on {better or 'none'}"
            return " ".join([*self.problems, f"{self.candidate} {found}."])
        if self.problems:
            gain = [f"Even so, it gained on {counted(better, 'metric')}."] if better else []
            return " ".join([*self.problems, *gain])
        changed = [_undirected(names)] if (names := self.names("changed")) else []
        if better:
            found = f"is better on {counted(better, 'metric')}, and worse on none"
            return " ".join([f"{self.candidate} {found}.", *changed])
        if changed:
            return changed[0]
        if not self:
            return "The runs have no metric in common, so only time and money are compared."
        if all(change.verdict == "not compared" for change in self.values()):
            return "No row has a score in both runs, so nothing can be compared."
        return f"{self.candidate} is not clearly better or worse than {self.baseline}."

    def to_pandas(self) -> Any:
        """A DataFrame with a line for each metric, by its key, and the fields of its Change."""
        lines = [structs.asdict(change) for change in self.values()]
        return data_frame(lines, list(self)).drop(columns="measure", errors="ignore")

    @property
    def _title(self) -> str:
        return f"{self.candidate} against {self.baseline}, paired by {self.pairing.by}"

    def _card(self) -> Card:
        table = [["Metric", *CHANGE_HEADINGS], *map(cells_of, self.values())]
        return Card(self._title, self.headline, table, self.warnings)

    def __str__(self) -> str:
        lines = [f"  {change.verdict}: {change.explanation}" for change in self.values()]
        warnings = (f"Warning: {text}" for text in self.warnings)
        return "\n".join([self._title, self.headline, *lines, *warnings])


def overall_verdict(comparisons: Sequence[Comparison]) -> str:
    """What is missing or broken, and then each run's verdict.

    Runs are tested only against the baseline, so none is called better than another.
    """
    if len(comparisons) == 1:
        return comparisons[0].headline
    baseline, by_standing = comparisons[0].baseline, defaultdict(list)
    for each in comparisons:
        by_standing[_standing(each)].append(each.candidate)
    told = [each.problems[0] for each in comparisons if each.problems]
    by_standing.pop("", None)
    match by_standing.pop("better", []):
        case []:
            told.append(f"No run can be called better than {baseline}.")
        case [only]:
            told.append(f"Only {only} can be called better than {baseline}.")
        case several:
            told.append(f"{_are(several)} better than {baseline}. Rank them to tell which is best.")
    told += [f"{_are(names)} {standing}." for standing, names in by_standing.items()]
    if changed := dict.fromkeys(name for each in comparisons for name in each.names("changed")):
        told.append(_undirected(changed))
    if len({each.pairing.size for each in comparisons}) > 1:
        sizes = ", ".join(f"{each.candidate} on {each.pairing.size:,}" for each in comparisons)
        told.append(f"They are compared on different rows: {sizes}.")
    return " ".join(told)


def _standing(comparison: Comparison) -> str:
    """To follow "is". Empty if a problem, or a change of no direction, is all there is to tell."""
    if comparison.names("worse"):
        return (
            "better on some metrics, and worse on others" if comparison.names("better") else "worse"
        )
    if comparison.problems:
        return ""
    if comparison.names("better"):
        return "better"
    if comparison.names("changed"):
        return ""
    if all(change.verdict == "not compared" for change in comparison.values()):
        return "not compared, for want of scores in common"
    return "not clearly better or worse"


def _are(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]} are" if names[1:] else f"{names[0]} is"


@dataclass(frozen=True, kw_only=True)
class Ranked:
    """One run in a ranking. A figure that is unknown is None."""

    place: int = 0  # from 1
    name: str
    run_id: str | None
    quality: Estimate
    unscored: int  # rows that lack a score which another run has; they count as the worst
    alike: tuple[int, ...] = ()  # the places of the runs whose quality it cannot be told from
    cost_per_1000_rows: float | None
    latency_p50: float | None  # in seconds
    latency_p95: float | None
    is_unbeaten: bool | None = None  # by any other run, on quality, cost and latency together


@dataclass(frozen=True)
class Ranking(Displayed):
    """Runs in order of quality, the best first."""

    runs: list[Ranked]
    metrics: list[str]  # that make up quality
    is_rate: bool
    higher_is_better: bool
    rows: int
    warnings: list[str]
    choices: dict[str, str]  # the title of each measure that they could be ranked by, by its key
    titles: dict[str, str]  # what pages call the metrics, by their names

    @property
    def quality(self) -> str:
        """What the runs are ranked by."""
        return self.metrics[0] if len(self.metrics) == 1 else "quality"

    @property
    def title(self) -> str:
        return f"{len(self.runs)} runs by {self.quality}, on {counted(self.rows, 'row')}"

    @property
    def headline(self) -> str:
        """What is missing, and then who leads."""
        gaps = [
            f"{each.name} lacks scores on {counted(each.unscored, 'row')}, counted as the worst."
            for each in self.runs
            if each.unscored
        ]
        first = self.runs[0]
        if rivals := [self.runs[place - 1].name for place in first.alike]:
            lead = f"{first.name} comes first, but cannot be told from {', '.join(rivals)}."
        else:
            lead = f"{first.name} is clearly the best."
        return " ".join([*gaps, lead])

    @property
    def legend(self) -> str:
        text = "Unbeaten: no other run beats it on quality, cost and latency together."
        if len(self.metrics) > 1:
            made_of = ", ".join(self.metrics)
            return f"Quality is the mean of {made_of}, each as a share of its scale. {text}"
        return text if self.higher_is_better else f"Lower {self.quality} is better. {text}"

    def table(self) -> list[list[str]]:
        """The headings, and then a line of cells for each run."""
        headings = ["#", "Run", self.quality, "95% interval", "Cannot be told from"]
        headings += ["Cost per 1,000 rows", "Latency p50", "Latency p95", "Unbeaten"]
        return [headings, *map(self._cells, self.runs)]

    def to_pandas(self) -> Any:
        """A DataFrame with a line for each run. `low` and `high` bound its quality."""
        return data_frame(
            [
                vars(run)
                | {"quality": run.quality.value, "low": run.quality.low, "high": run.quality.high}
                for run in self.runs
            ]
        )

    def _card(self) -> Card:
        return Card(self.title, self.headline, self.table(), [self.legend, *self.warnings])

    def _cells(self, run: Ranked) -> list[str]:
        cost, times = run.cost_per_1000_rows, (run.latency_p50, run.latency_p95)
        return [
            str(run.place),
            run.name,
            (percent if self.is_rate else number)(run.quality.value),
            interval(run.quality, is_rate=self.is_rate),
            ", ".join(map(str, run.alike)) or "-",
            "unknown" if cost is None else money(cost),
            *("unknown" if each is None else f"{seconds(each)} s" for each in times),
            {True: "yes", False: "no", None: "unknown"}[run.is_unbeaten],
        ]

    def __str__(self) -> str:
        headings, *lines = self.table()
        told = (
            f"  {place}. {name}: " + "; ".join(map(" ".join, zip(headings[2:], rest, strict=True)))
            for place, name, *rest in lines
        )
        warnings = (f"Warning: {text}" for text in self.warnings)
        return "\n".join([self.title, self.headline, *told, self.legend, *warnings])
