"""calibrate()"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from msgspec import structs

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError, NotFoundError, warn
from gradewell._reports.calibration.check import Check
from gradewell._reports.calibration.judges import JudgeComparison, compare_judges
from gradewell._reports.calibration.labels import OneMeans, column_labels
from gradewell._reports.calibration.result import Calibration
from gradewell._reports.calibration.review import Labelling
from gradewell._reports.calibration.sheet import Sheet, draw_sample, drawn_from, write_sheet
from gradewell._reports.measures import Measure, find_measure, main_measures, mean_of
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.wording import counted
from gradewell._store import Location
from gradewell._store.contents import subject_of
from gradewell._store.labels import Label

Source = str | os.PathLike[str] | None  # of labels: a column, a file, or else the store


@overload
def calibrate(
    run: list[Any] | tuple[RunLike, RunLike],
    metric: str | None = None,
    *,
    labels: Source = None,
    one_means: OneMeans | None = None,
    labeller: str = "",
    store: Location = None,
) -> JudgeComparison: ...


@overload
def calibrate(
    run: RunLike = "latest",
    metric: str | None = None,
    *,
    labels: Source = None,
    one_means: OneMeans | None = None,
    labeller: str = "",
    store: Location = None,
) -> Calibration: ...


def calibrate(
    run: RunLike | list[Any] | tuple[RunLike, RunLike] = "latest",
    metric: str | None = None,
    *,
    labels: Source = None,
    one_means: OneMeans | None = None,
    labeller: str = "",
    store: Location = None,
) -> Calibration | JudgeComparison:
    """Tell how far a judge agrees with people, and correct the run's numbers for its bias.

    Args:
        run: A result, a run's id or name, or an exported .json file. A list of two runs of the
            same rows sets their judges side by side.
        metric: The metric that people labelled, if the run has several.
        labels: A column of the run's data, or a file whose labels join those in the store: one of
            ids and labels, or one that `gradewell calibrate --draw` wrote. The default is the
            store's, in whichever run these rows got them.
        one_means: What a label of 1, yes or true is, where that is unclear: score, pass or fail.
        labeller: Who filled the file in. The labels of several people all count.
        store: The store's folder.
    """
    runs = run if isinstance(run, list | tuple) else [run]
    if not isinstance(metric, str | None) or (runs is run and len(runs) != 2):
        raise InputError("To set two judges side by side, write calibrate([first, second]).")
    with RunFinder(store) as finder:
        review = Review(finder, runs[0], metric)
        found = (
            review.compare(runs[1], labels, one_means, labeller)
            if len(runs) == 2
            else review.check(labels, one_means, labeller)
        )
    for warning in found.warnings:
        warn(warning)
    return found


class Review:
    """People's labelling of one metric of a run."""

    def __init__(self, finder: RunFinder, run: RunLike, metric: str | None) -> None:
        self._finder = finder
        self._metric = metric
        self.run = finder.find(run)

    def check(self, labels: Source, one_means: OneMeans | None, labeller: str) -> Calibration:
        if column := self._column(labels):
            measure = self._measure()
            given = column_labels(self.run, column, measure, one_means)
            found, warnings = Check(self.run, measure, given).calibration(), self._if_stale(column)
        else:
            labelling, warnings = self._stored_labels(labels, one_means, labeller)
            found = labelling.check()
        return structs.replace(found, warnings=[*found.warnings, *warnings])

    def compare(
        self, other: RunLike, labels: Source, one_means: OneMeans | None, labeller: str
    ) -> JudgeComparison:
        runs = [self._in_full(run) for run in (self.run, self._finder.find(other))]
        if column := self._column(labels):
            measure, warnings = self._measure(), self._if_stale(column)
            given = column_labels(self.run, column, measure, one_means)
        else:
            labelling, warnings = self._stored_labels(labels, one_means, labeller)
            measure, given = labelling.measure, labelling.labels
        found = compare_judges(runs, [measure, _counterpart(measure, *runs)], given)
        return structs.replace(found, warnings=[*found.warnings, *warnings])

    def draw(self, count: int, path: Path, seed: int, labeller: str = "") -> tuple[Measure, int]:
        """Write rows to label, and say how many. An earlier draw's labelled rows are left out.

        For a labeller, only their own are, so that a second person gets the rows of the first.
        """
        labelling = Labelling(self._stored, (measure := self._measure()).key)
        done = {
            x.position for x in labelling.labels if x.is_random and labeller in ("", x.labeller)
        }
        sample = draw_sample(self.run, measure, count, seed, done)
        write_sheet(path, self._stored.id, measure, sample)
        return measure, len(sample)

    def forget(self) -> int:
        """Remove the metric's stored labels of these rows. Says how many there were."""
        return self._labelling().forget()

    def _column(self, labels: Source) -> str | None:
        if not isinstance(labels, str | os.PathLike | None):
            raise InputError(f"labels must name a column or a file, not a {type(labels).__name__}.")
        if not isinstance(labels, str):
            return None
        is_file = os.path.isfile(labels)  # noqa: PTH113 (pathlib may raise)
        found = self.run.find_column(labels, in_any_row=not is_file)
        return labels if found or not (is_file or Path(labels).suffix) else None

    def _if_stale(self, column: str) -> list[str]:
        stale = (
            f'The labels in "{column}" were there before the target answered, so they may be of '
            "other responses than the judge saw. --draw gives this run's own to label."
        )
        return [stale] if self.run.spec.target else []

    def _stored_labels(
        self, file: Source, one_means: OneMeans | None, labeller: str
    ) -> tuple[Labelling, list[str]]:
        """With those of a file, which are stored first, and any warnings about it."""
        if file is None:
            if (labelling := self._labelling()).labels:
                return labelling, []
            raise InputError(
                f"{self.run.label} has no labels for {labelling.measure.name}. Name a column or a "
                "file of them with --labels, or draw rows to label: "
                f"gradewell calibrate {self._stored.id} --draw 50"
            )
        origin = self._origin_of(Path(file))
        sheet = Sheet(Path(file), origin)
        is_here = origin.id == self._stored.id
        drawn_for = self._measure(sheet.metrics).key if is_here else min(sheet.metrics)
        labelling = Labelling(origin, drawn_for)
        new = sheet.labels(labelling.measure, labeller, one_means)
        labelling.check_usable(new)
        sheet.warnings += _if_unnamed(Path(file), new, labelling.given_by(""), labeller)
        labelling.save(new)
        if not is_here:
            like = None if self._metric else _counterpart(labelling.measure, origin, self.run)
            labelling = Labelling(self._stored, (like or self._measure()).key)
        if not labelling.labels:
            raise InputError(
                f"{file} was drawn from run {origin.id}, and is stored. But {self.run.label} has "
                f"none of its rows for {labelling.measure.name}. "
                f"Try: gradewell calibrate {origin.id}"
            )
        return labelling, sheet.warnings

    def _origin_of(self, file: Path) -> StoredRun:
        if (run_id := drawn_from(file)) in (None, self._stored.id):
            return self._stored
        try:
            return StoredRun.find(self._finder.store, str(run_id))
        except NotFoundError:
            raise InputError(
                f"{file} was drawn from run {run_id}, which is not in this store. If its rows have "
                'ids, remove its columns "row" and "drawn_for", and they are found by those.'
            ) from None

    @cached_property
    def _stored(self) -> StoredRun:
        if self.run.id is None:
            raise InputError(f"{self.run.label} is in no store. Take its labels from a column.")
        return StoredRun.find(self._finder.store, self.run.id)

    def _in_full(self, run: ScoredRun) -> ScoredRun:
        """The store knows which columns an evaluator read, and a result does not."""
        with suppress(InputError):
            stored = StoredRun.find(self._finder.store, run.id) if run.id else run
            return stored if stored.spec.size == run.spec.size else run
        return run

    def _labelling(self) -> Labelling:
        """Of the metric that was named, or else of the only one that has labels."""
        means = [] if self._metric else [m for m in self.run.measures if m.kind == "mean"]
        every = {each.key: Labelling(self._stored, each.key) for each in means}
        labelled = [key for key, each in every.items() if each.labels]
        own = [key for key in labelled if self._stored.store.labels.of(self._stored.record, key)]
        key = self._measure(own or labelled).key
        return every.get(key) or Labelling(self._stored, key)

    def _measure(self, labelled: Collection[str] = ()) -> Measure:
        """The mean of the metric that was named, or else of the only one that it could be."""
        measures = self.run.measures
        if self._metric is not None:
            return mean_of(find_measure(self._metric, measures), measures)
        found = [each for each in measures if each.key in labelled] or main_measures(measures)
        if not found:
            raise InputError(f"{self.run.label} has no scores to check.")
        if len(found) > 1:
            raise InputError(
                f"{self.run.label} has several metrics: {_names(found)}. Name one with --metric."
            )
        return found[0]


def _counterpart(measure: Measure, run: ScoredRun, other: ScoredRun) -> Measure:
    """The metric of another run that measures the same."""
    subject = subject_of(run.spec, measure.key)
    means = [each for each in other.measures if each.kind == "mean"]
    like = [each for each in means if subject.is_like(subject_of(other.spec, each.key))]
    found = [each for each in like if each.key == measure.key] or like
    if len(found) != 1:
        raise InputError(
            f"{other.label} has no one metric like {measure.name} of {run.label}, but has: "
            f"{_names(found or means)}. Give the evaluator the same name in both runs."
        )
    return found[0]


def _names(measures: Sequence[Measure]) -> str:
    return ", ".join(measure.name for measure in measures)


def _if_unnamed(
    file: Path, new: Sequence[Label], unnamed: dict[int, Label], labeller: str
) -> list[str]:
    """Labels with no name may be anyone's, so two people can pass for one, and one for two."""
    differs = [unnamed[x.position].value != x.value for x in new if x.position in unnamed]
    if not labeller and any(differs):
        return [
            f"{file} replaced {counted(sum(differs), 'stored label')}. If a second person filled "
            "it in, store the first file again as before, and then this one with --labeller NAME."
        ]
    if labeller and differs and not any(differs):
        same = counted(len(differs), "label")
        return [
            f"{file} repeats {same} stored with no name. If those are {labeller}'s too, one person "
            "now counts as two. Only --forget undoes that, and it removes everyone's labels."
        ]
    return []
