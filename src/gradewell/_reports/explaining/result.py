"""What explaining a run gives."""

from typing import Literal

from msgspec import Struct

from gradewell._core.scores import Usage
from gradewell._reports.wording import counted, interval, percent
from gradewell._stats.estimate import Estimate

Kind = Literal["value", "range", "word", "length"]  # the plainest first


class Example(Struct, frozen=True):
    """A bad row in brief."""

    row: int  # counted from 1
    query: str
    response: str
    reasons: list[str]


class WeakSpot(Struct, frozen=True):
    """A group of rows that is bad more often than the others, by more than chance."""

    column: str
    value: str  # a column's value, a word, or a range such as ">= 120"
    kind: Kind
    label: str  # the group in words
    rows: int
    bad_rows: int
    rate: Estimate
    others: Estimate  # the rate in all other rows
    p_value: float  # adjusted for all the groups that were tried
    where: str | None  # what `--where` takes to list its rows, if it can be spelled
    alike: list[str]  # the labels of other groups with much the same rows
    examples: list[Example]

    def __str__(self) -> str:
        counts = f"{self.bad_rows:,} of {counted(self.rows, 'row')}"
        if likely := interval(self.rate, is_rate=True):
            counts += f"; likely {likely}"
        return (
            f"{self.label}: {percent(self.rate.value)} ({counts}), "
            f"against {percent(self.others.value)} of the others"
        )


class Theme(Struct, frozen=True):
    """The bad rows to which a judge gave one cause, or "other", or those that are "unassigned"."""

    name: str
    description: str
    count: int
    share: float | None  # of the rows that the judge sorted
    where: str  # the condition that picks its rows
    rows: list[int]  # counted from 1
    examples: list[Example]

    def __str__(self) -> str:
        share = "" if self.share is None else f" ({percent(self.share)})"
        return f"{self.name}: {counted(self.count, 'row')}{share}. {self.description}".rstrip()


class Theming(Struct, frozen=True):
    """How the themes came about."""

    judge: str
    created_at: float
    assigned: int  # rows
    usage: Usage

    def __str__(self) -> str:
        return f"{self.judge} sorted {counted(self.assigned, 'row')} by cause. Shares are of those."


class Explanation(Struct, kw_only=True):
    """Where a run's rows failed, or where they got worse than in a baseline."""

    run: str  # a label: the run's name or id, or the file's
    run_id: str | None
    baseline: str | None
    baseline_id: str | None
    metric: str | None
    outcome: str  # what the bad rows did, such as "failed"
    rows: int  # that count
    bad_rows: int
    left_out: int  # rows with an error, a skip or no pair
    groups_tried: int
    weak_spots: list[WeakSpot]  # the strongest first
    restating: list[str]  # the columns that were set aside, as they only repeat the verdict
    themes: list[Theme] = []  # their counts add up to `bad_rows`, if there are any
    theming: Theming | None = None

    @property
    def title(self) -> str:
        return f"{self.run} against {self.baseline}" if self.baseline else self.run

    @property
    def headline(self) -> str:
        if not self.rows:
            return "No row has a score that could be called good or bad."
        lack = "a score in the baseline" if self.baseline else "a verdict"
        rest = f" Left out for lack of {lack}: {counted(self.left_out, 'row')}."
        counts = f"{self.bad_rows:,} of {counted(self.rows, 'row')}"
        return f"{counts} {self.outcome}.{rest if self.left_out else ''}"

    @property
    def finding(self) -> str:
        """What the search for weak spots came to."""
        if not self.rows:
            return "So there is nothing to search."
        if self.bad_rows in (0, self.rows):
            return "So no group of rows can do worse than another."
        names = ", ".join(self.restating)
        aside = f" Set aside, as it only repeats the verdict: {names}." if names else ""
        return self._found + aside

    @property
    def _found(self) -> str:
        tried = f"{counted(self.groups_tried, 'group')} tried"
        if self.weak_spots:
            found = counted(len(self.weak_spots), "weak spot")
            return f"{found} among {tried}, allowing for chance."
        if not self.groups_tried:
            return "No weak spot: no group has enough rows to stand out."
        return f"No weak spot: of {tried}, none does worse than the rest by more than chance."

    def __str__(self) -> str:
        spots = (f"  {spot}" for spot in self.weak_spots)
        themes = [str(self.theming), *(f"  {each}" for each in self.themes)] if self.themes else []
        return "\n".join([self.title, f"{self.headline} {self.finding}", *spots, *themes])
