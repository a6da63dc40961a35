"""A judge's sorting of a run's bad rows into themes, as it is stored with the run."""

import msgspec

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.scores import Usage
from gradewell._core.values import one_line
from gradewell._reports.run import ScoredRun, StoredRun

_TAG_LENGTH = 6


class Sorting(msgspec.Struct, kw_only=True):
    """Each of the bad rows is under exactly one name."""

    subject: str  # a hash of which rows were sorted, and of why they are bad
    is_of_all_failures: bool  # and not of one metric's, or of a comparison
    settled_at: float | None  # the run's, which changes when it is resumed
    created_at: float
    judge: str
    descriptions: dict[str, str]  # by name, "other" and "unassigned" too
    positions: dict[str, list[int]]
    usage: Usage

    def tagged(self, name: str) -> str:
        """A name that tells this theme from its namesakes in the run's other sortings."""
        return f"{name}@{self.subject[:_TAG_LENGTH]}"


def sortings_of(run: ScoredRun) -> list[Sorting]:
    """The newest of each subject, if the run is as it was then. Those of all failures are first."""
    if not isinstance(run, StoredRun):
        return []
    newest: dict[str, Sorting] = {}
    for content in run.store.themes.of(run.record):
        sorting = msgspec.json.decode(content, type=Sorting)
        if sorting.settled_at == run.record.settled_at:
            newest.setdefault(sorting.subject, sorting)
    return sorted(newest.values(), key=lambda each: not each.is_of_all_failures)


def find_theme(run: ScoredRun, name: str) -> list[int] | None:
    """The positions of its rows."""
    for sorting in sortings_of(run):
        for own, positions in sorting.positions.items():
            if name.casefold() in (own.casefold(), sorting.tagged(own).casefold()):
                return positions
    return None


def rows_with_theme(run: ScoredRun, name: str) -> list[int]:
    if (positions := find_theme(run, name)) is not None:
        return positions
    names = list(dict.fromkeys(own for each in sortings_of(run) for own in each.positions))
    advice = f" To find some, run: gradewell explain {run.id or 'RUN'} --themes"
    if names:
        advice = did_you_mean(name, names) or f" It has: {', '.join(names)}."
    raise InputError(f'{run.label} has no theme "{one_line(name, 80)}".{advice}')
