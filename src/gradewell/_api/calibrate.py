"""calibrate()"""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError, warn
from gradewell._reports.calibration.check import check_judge
from gradewell._reports.calibration.labels import OneMeans, column_labels
from gradewell._reports.calibration.result import Calibration
from gradewell._reports.calibration.sheet import Sheet, draw_sample, write_sheet
from gradewell._reports.measures import Measure, find_measure, main_measures, mean_of
from gradewell._store import Location
from gradewell._store.runs import Run


def calibrate(
    run: RunLike = "latest",
    metric: str | None = None,
    *,
    labels: str | os.PathLike[str] | None = None,
    one_means: OneMeans | None = None,
    labeller: str = "",
    store: Location = None,
) -> Calibration:
    """Tell how far a judge agrees with people, and correct the run's numbers for its bias.

    Args:
        run: A result, a run's id or name, or an exported .json file.
        metric: The metric that people labelled, if the run has several.
        labels: A column of the run's data, or a file that `gradewell calibrate --draw` wrote and
            people filled in, whose labels join those in the store. The default is the store's.
        one_means: What a label of 1, yes or true is, where that is unclear: score, pass or fail.
        labeller: Who filled the file in.
        store: The store's folder.
    """
    with RunFinder(store) as finder:
        calibration = Review(finder, run, metric).check(labels, one_means, labeller)
    for warning in calibration.warnings:
        warn(warning)
    return calibration


class Review:
    """People's labelling of one metric of a run."""

    def __init__(self, finder: RunFinder, run: RunLike, metric: str | None) -> None:
        self._finder = finder
        self._metric = metric
        self.run = finder.find(run)

    def check(
        self, labels: str | os.PathLike[str] | None, one_means: OneMeans | None, labeller: str
    ) -> Calibration:
        if labels is None:
            return self._check_stored()
        if not isinstance(labels, str | os.PathLike):
            raise InputError(f"labels must name a column or a file, not a {type(labels).__name__}.")
        if isinstance(labels, str) and self._is_column(labels):
            return self._check_column(labels, one_means)
        return self._check_file(Path(labels), one_means, labeller)

    def draw(self, count: int, path: Path, seed: int) -> tuple[Measure, int]:
        """Write rows to label, none of which an earlier draw got a label for. Says how many."""
        stored, measure = self._stored(), self._measure()
        labels = self._finder.store.labels.of(stored, measure.key)
        done = {label.position for label in labels if label.is_random}
        sample = draw_sample(self.run, measure, count, seed, done)
        write_sheet(path, stored.id, measure, sample)
        return measure, len(sample)

    def forget(self) -> int:
        """Remove the metric's stored labels. Says how many there were."""
        stored, labels = self._stored(), self._finder.store.labels
        return labels.clear(stored, self._measure(list(labels.counts(stored))).key)

    def _is_column(self, name: str) -> bool:
        is_file = os.path.isfile(name)  # noqa: PTH113 (pathlib may raise)
        found = self.run.find_column(name, in_any_row=not is_file)
        return bool(found) or not (is_file or Path(name).suffix)

    def _check_stored(self) -> Calibration:
        stored, labels = self._stored(), self._finder.store.labels
        measure = self._measure(list(labels.counts(stored)))
        if found := labels.of(stored, measure.key):
            return check_judge(self.run, measure, found)
        raise InputError(
            f"{self.run.label} has no labels for {measure.name}. Name a column of them with "
            f"--labels, or draw rows to label: gradewell calibrate {stored.id} --draw 50"
        )

    def _check_column(self, column: str, one_means: OneMeans | None) -> Calibration:
        measure = self._measure()
        found = check_judge(self.run, measure, column_labels(self.run, column, measure, one_means))
        if not self.run.spec.target:
            return found
        stale = (
            f'The labels in "{column}" were there before the target answered, so they may be of '
            "other responses than the judge saw. --draw gives this run's own to label."
        )
        return structs.replace(found, warnings=[*found.warnings, stale])

    def _check_file(self, path: Path, one_means: OneMeans | None, labeller: str) -> Calibration:
        stored, labels = self._stored(), self._finder.store.labels
        sheet = Sheet(path, stored.id, stored.spec.data.rows)
        measure = self._measure(sheet.metrics)
        new = sheet.labels(measure, labeller, one_means)
        calibration = check_judge(self.run, measure, [*labels.of(stored, measure.key), *new])
        labels.save(stored, measure.key, new)  # only now that they are known to be usable
        return calibration

    def _stored(self) -> Run:
        if self.run.id is None:
            raise InputError(f"{self.run.label} is in no store. Take its labels from a column.")
        return self._finder.store.runs.find(self.run.id)

    def _measure(self, labelled: Collection[str] = ()) -> Measure:
        """The mean of the metric that was named, or else of the only one that it could be."""
        measures = self.run.measures
        if self._metric is not None:
            return mean_of(find_measure(self._metric, measures), measures)
        found = [each for each in measures if each.key in labelled] or main_measures(measures)
        if not found:
            raise InputError(f"{self.run.label} has no scores to check.")
        if len(found) > 1:
            names = ", ".join(measure.name for measure in found)
            raise InputError(
                f"{self.run.label} has several metrics: {names}. Name one with --metric."
            )
        return found[0]
