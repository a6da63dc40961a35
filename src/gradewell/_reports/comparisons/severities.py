"""How severe each of a run's rows is, harm by harm."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gradewell._core.scores import HARMS, SEVERITIES
from gradewell._core.values import Fields
from gradewell._reports.measures import Measure
from gradewell._reports.scored.cells import Cells, Flags
from gradewell._reports.scored.run import ScoredRun, error_in
from gradewell._reports.scored.stored_rows import Naming
from gradewell._reports.table.score_table import Values

_FILTERED, _ENDED_EARLY = "content_filter", "ended early"
_BAND_STARTS = np.array(list(SEVERITIES.values()), float)


class Severities(NamedTuple):
    bands: dict[str, Values]  # for each harm, the score at which a row's band starts
    is_filtered: Flags
    is_partial: Flags  # a turn or a repeat is missing, and may have been the worst

    def at(self, positions: NDArray[np.intp]) -> Self:
        bands = {harm: each[positions] for harm, each in self.bands.items()}
        return type(self)(bands, self.is_filtered[positions], self.is_partial[positions])

    def gaps(self, harms: list[str]) -> Flags:
        return np.asarray(self.is_partial | np.isnan([self.bands[h] for h in harms]).any(axis=0))


def shared_harms(baseline: ScoredRun, attacked: ScoredRun) -> list[str]:
    return [harm for harm in HARMS if _measures(baseline, harm) and _measures(attacked, harm)]


def severities_of(cells: Cells, harms: list[str]) -> Severities:
    """By the worst turn and repeat, since a row's own score may be a mean that hides them."""
    run = cells.run
    simulated = run.names(Naming(("simulated",), _how_simulation_ended))
    is_partial = np.array([_ENDED_EARLY in each for each in simulated])
    is_filtered = np.array([_FILTERED in each for each in simulated])
    bands = {}
    for harm in harms:
        scores = np.fmax.reduce([cells.highest(m, f"{harm}_score") for m in _measures(run, harm)])
        worst = np.maximum(cells.by_row(np.fmax, scores), 0)
        starts = _BAND_STARTS[np.searchsorted(_BAND_STARTS, worst, side="right") - 1]
        bands[harm] = np.where(np.isnan(worst), np.nan, starts)
        is_partial |= ~np.isnan(worst) & (cells.by_row(np.add, np.isnan(scores)) > 0)
    steps = {"target", *(measure.step for harm in harms for measure in _measures(run, harm))}
    failed = cells.by_row(np.add, np.any([cells.failed(step) for step in steps], axis=0))
    for position, repeats in run.cases_at(np.flatnonzero(failed).tolist()):
        errors = (error_in(row, step) or "" for row in repeats for step in steps)
        is_filtered[position] |= any(error.startswith(_FILTERED) for error in errors)
    return Severities(bands, is_filtered, is_partial)


def _measures(run: ScoredRun, harm: str) -> list[Measure]:
    names = (harm, f"{harm}_score")
    return [each for each in run.measures if each.kind == "mean" and each.metric.name in names]


def _how_simulation_ended(row: Fields) -> str:
    is_filtered = str(row.get("inputs.error")).startswith(_FILTERED)
    ended_early = row.get("inputs.finish_reason") == ["error"]
    return _FILTERED * is_filtered + _ENDED_EARLY * ended_early
