"""Settling gates on the first rows of a random order, with the verdict that all rows would give.

The same reckoning stops a run and gives its verdicts afterwards, from nothing but its rows.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET, RunSpec
from gradewell._data.where import Where
from gradewell._reports.comparisons.caveats import caveats
from gradewell._reports.comparisons.pairing import pair_rows
from gradewell._reports.drawing import Draw, known_range
from gradewell._reports.evidence import Expected, evidence_of, failed_rows
from gradewell._reports.gates.conditions import (
    Culprit,
    Gate,
    GateResult,
    check_limit,
    require_step,
)
from gradewell._reports.gates.slices import ApplyGates
from gradewell._reports.measures import (
    REPEAT_KINDS,
    Measure,
    UnknownMeasureError,
    main_measures,
    measures_of,
    planned_measures,
)
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.sliced_run import SlicedRun
from gradewell._reports.summary import RunTally
from gradewell._reports.table.blocks import BLOCK_ROWS, Block, BlockMaker, State, block_starts
from gradewell._reports.table.columns import Mask, Values
from gradewell._reports.wording import counted, percent
from gradewell._stats.estimate import Estimate
from gradewell._stats.intervals import t_quantile
from gradewell._store.results import StoredRow

# Two rounds are in flight at a time, so a run goes about an eighth further than it had to.
_LEAST_ROUND = 16
_ROUND_SHARE = 12

_LEAST_PAIRED = 0.8  # of the rows, to pass. Near a half, no-regression fails for that alone.


class _Claim(NamedTuple):
    """That the rows' values, each from 0 to 1, add up to more than an amount."""

    values: Values
    amount: float


class _Question(NamedTuple):
    """A gate as two claims: the one that makes it pass, and the one that makes it fail."""

    among: Mask
    passes: _Claim
    fails: _Claim
    seen: str  # what the counted rows show, in words


def needs_every_row(gate: Gate, spec: RunSpec) -> bool:
    """As far as that is known before the run."""
    if gate.subject == "errors":
        return False
    try:
        return gate.limit is None or not _bounds(gate, gate.measure_among(planned_measures(spec)))
    except UnknownMeasureError:
        return False  # the user's own metric may turn out to have a pass rate


def _bounds(gate: Gate, measure: Measure) -> tuple[float, float] | None:
    """The range that the rows yet to be scored must keep to.

    An undeclared metric that has been true or false so far may be any number on the next row.
    """
    is_presumed = measure.kind == "mean" and measure.is_rate and measure.metric.kind == "score"
    return None if is_presumed and not gate.names_pass_rate else known_range(measure)


def with_why_every_row(gate: Gate, result: GateResult, run: ScoredRun) -> GateResult:
    """For a run that was to stop early, and could not for want of a range."""
    if gate.subject == "errors" or gate.limit is None or gate.text not in run.spec.gates:
        return result
    try:
        measure = gate.measure_among(run.measures)
    except UnknownMeasureError:
        return result
    if measure.kind != "mean" or _bounds(gate, measure):
        return result
    why = f"It needed every row, as {measure.name} declares no range. To stop early, "
    if any(m.is_of_same_metric(measure) and m.is_of_kind("pass_rate") for m in run.measures):
        why += f"gate on {measure.name}.pass_rate, or "
    why += "declare a Metric with low and high."
    return structs.replace(result, detail=f"{result.detail} {why}")


class _Reckoning:
    """One gate, which may be asked about again as the run grows."""

    def __init__(self, gate: Gate, run: ScoredRun, baseline: ScoredRun | None, draw: Draw) -> None:
        self._gate, self._draw = gate, draw
        self._baseline = baseline if gate.subject == "regression" else None
        self._slice = np.ones(run.spec.data.rows, bool)
        if gate.where:
            gate.where.require_columns(run.data, run.spec.data.label)
            self._slice = np.isin(np.arange(self._slice.size), gate.where.positions(run.data()))
        if self._baseline:
            self._pairing = pair_rows(self._baseline, run)
            self._pairs = np.array(self._pairing.pairs).T

    def verdict(self, run: ScoredRun) -> GateResult | None:
        """None unless it is settled."""
        gate, rows = self._gate.resolved(run.measures), self._draw.counted_in(run.table)
        if not (rows & self._slice).any():
            return None
        ask = {"measure": self._limit, "errors": self._errors, "regression": self._regression}
        if not (question := ask[gate.subject](gate, run, rows & self._slice)):
            return None
        since = []
        for values, amount in (question.passes, question.fails):
            bound = self._draw.bound(values, rows, question.among)
            since.append(int(bound.shown_above(amount / bound.total).sum()))
        if not any(since):
            return None
        of = f"{int((rows & self._slice).sum()):,} of {counted(int(self._slice.sum()), 'row')}"
        detail = f"{question.seen} on {of}, which settles it with 95% confidence."
        return GateResult(gate.text, since[0] > since[1], detail)

    def _limit(self, gate: Gate, run: ScoredRun, rows: Mask) -> _Question | None:
        measure = gate.measure_among(run.all_measures)
        if not (scale := _bounds(gate, measure)):
            return None
        check_limit(gate, measure)
        worst, best = scale if gate.wants_more else scale[::-1]
        evidence = evidence_of(measure, Expected.of(run))
        values = evidence.at_worst(gate.wants_more)
        assert values is not None
        values = values[: rows.size]
        seen = f"{measure.label} is {measure.shown(float(values[rows].mean()))}"
        if lost := np.count_nonzero(evidence.lost[: rows.size][rows]):
            seen = f"With {counted(int(lost), 'unscored row')} at the worst, {seen}"
        line = ((gate.limit or 0) - worst) / (best - worst)
        return self._above((values - worst) / (best - worst), line, run, seen)

    def _errors(self, gate: Gate, run: ScoredRun, rows: Mask) -> _Question:
        failed = run.table.rows_where(State.ERROR)
        if gate.name:
            require_step(gate.name, [step or "target" for step in run.table.steps])
            failed = failed_rows(run, [gate.name if gate.name in run.table.steps else TARGET])
        seen = f"The share with an error is {percent(float(failed[rows].mean()))}"
        return self._above(np.where(failed, 0.0, 1.0), 1 - (gate.limit or 0), run, seen)

    def _above(self, values: Values, line: float, run: ScoredRun, seen: str) -> _Question:
        """Whether a mean is above a line. Rows that could not be read count as 0."""
        size = int(self._slice.sum())
        amount = line * (size + run.spec.data.bad_rows)
        fails = _Claim(1 - values, size - amount)
        return _Question(self._slice, _Claim(values, amount), fails, seen)

    def _regression(self, gate: Gate, run: ScoredRun, rows: Mask) -> _Question | None:
        baseline = self._baseline
        if not baseline or not baseline.is_described or gate.limit is None:
            return None
        measure = gate.measure_among(run.all_measures)
        expected = Expected.against(baseline, run, self._pairs, None)
        is_shared = measure.key in baseline.measure_by_key and measure.wants_more is not None
        if not (scale := _bounds(gate, measure)) or not is_shared or expected.missing:
            return None
        evidence, width = evidence_of(measure, expected), scale[1] - scale[0]
        sign = 1 if measure.wants_more else -1
        at_worst = evidence.at_worst(sign > 0)
        assert at_worst is not None
        own = expected.positions.argsort()  # the entries in the order of the run's rows
        changes = (sign * (at_worst - evidence.before) / width)[own]
        among, paired = self._slice & ~np.isnan(changes), evidence.paired[own]
        if not (rows & among).any() or np.abs(changes[among]).max() > 1:
            return None
        size, margin, largest = int(among.sum()), gate.limit / width, 1
        if expected.clusters is not None:
            largest = int(np.unique(expected.clusters[own][among], return_counts=True)[1].max())
        # The whole run is also held to the margin without its lost rows.
        passes = _clears(np.where(paired, changes, -1), margin, size, largest)
        if paired[rows].mean() < _LEAST_PAIRED:
            passes = _Claim(np.zeros_like(changes), size)  # which nothing can show
        fails = _Claim((1 - changes) / 2, size * (1 + margin) / 2)
        change = measure.amount(sign * width * float(changes[rows & among].mean()))
        seen = f"{measure.label} changed by {change} from {baseline.label}"
        if lost := np.count_nonzero(~paired[rows & among]):
            seen = f"With {counted(int(lost), 'unscored row')} at the worst, {seen}"
        return _Question(among, passes, fails, seen)

    def with_caveats(self, result: GateResult, run: ScoredRun) -> GateResult:
        """A run that stopped has no comparison to warn of a changed judge or a weak pairing."""
        notes = caveats(self._baseline, run, self._pairing) if self._baseline else ()
        return structs.replace(result, detail=" ".join([result.detail, *notes]))

    def culprits(self, run: ScoredRun, apply: ApplyGates) -> list[Culprit]:
        """Those that the ordinary gate finds among the rows that were drawn."""
        drawn = self._slice & self._draw.counted_in(run.table)
        positions, baseline = np.flatnonzero(drawn).tolist(), None
        part = SlicedRun(run, positions)
        part.spec = structs.replace(part.spec, early_stop=None)
        if self._baseline:
            old, new = self._pairs
            baseline = SlicedRun(self._baseline, sorted(old[drawn[new]].tolist()))
        gate = self._gate._replace(where=Where())
        [result] = apply([gate], part, baseline).results
        return [structs.replace(row, position=positions[row.position]) for row in result.worst_rows]


def _clears(changes: Values, margin: float, rows: int, largest_cluster: int) -> _Claim:
    """That the interval which all rows will give, and not just their mean, is within the margin.

    That interval reaches at most t * sqrt(v / units) + 3 * t² / units below the mean, where v is
    the mean square of the changes. As sqrt(v) <= 1/6 + 3v/2, its end is bounded by a plain mean.
    """
    units = (rows - largest_cluster) ** 2 / (largest_cluster * rows)
    if units < 40:  # too few for the values below to rise with the changes
        return _Claim(np.zeros_like(changes), rows)
    error = t_quantile(units - 1) / math.sqrt(units)
    penalty, line = 1.5 * error, error / 6 + 3 * error**2 - margin
    values = changes - penalty * changes**2
    return _Claim(np.minimum((values + 1 + penalty) / 2, 1), rows * (line + 1 + penalty) / 2)


def check_stopped(
    gates: Sequence[Gate], run: ScoredRun, baseline: ScoredRun | None, apply: ApplyGates
) -> Iterator[GateResult]:
    """Any gates on a run that stopped early. One that its rows do not settle cannot pass."""
    draw = Draw.behind(run.spec, run.clusters)
    unsettled = (
        "The run stopped early, and the rows that it scored do not settle this gate. "
        f"Score the rest with: gradewell resume {run.id}"
    )
    for gate in gates:
        try:
            reckoning = draw and _Reckoning(gate, run, baseline, draw)
            if not reckoning or not (result := reckoning.verdict(run)):
                result = GateResult(gate.text, False, unsettled)
            else:
                culprits = [] if result.passed else reckoning.culprits(run, apply)
                result = structs.replace(reckoning.with_caveats(result, run), worst_rows=culprits)
        except InputError as error:
            result = GateResult.unchecked(gate.text, error)
        yield result


def round_ends(rows: int) -> Iterator[int]:
    """After how many rows the gates are looked at."""
    end = 0
    while end < rows:
        yield (end := min(end + max(_LEAST_ROUND, end // _ROUND_SHARE), rows))


class GateWatch:
    """Tells the engine in which order to take a run's rows, and when its gates are settled."""

    def __init__(self, gates: Sequence[Gate], run: StoredRun, baseline: ScoredRun | None) -> None:
        self.gates = len(gates)
        self._run, self._draw = run, Draw(run.spec, run.clusters, len(gates))
        self._reckonings = [_Reckoning(gate, run, baseline, self._draw) for gate in gates]
        self._tally = RunTally.of(run.spec)
        self._makers = [BlockMaker(run.spec, start) for start in block_starts(run.spec)]

    def rounds(self) -> Iterator[Sequence[int]]:
        order = self._draw.order
        return (order[start:end] for start, end in pairwise([0, *round_ends(len(order))]))

    def is_settled_by(self, rows: Iterable[StoredRow]) -> bool:
        for row in rows:
            self._tally.add(row)
            self._makers[row.position // BLOCK_ROWS].add(row.position, row.outcomes)
        so_far = _SoFar(self._run, self._tally, self._makers)
        try:
            return all(each.verdict(so_far) for each in self._reckonings)
        except InputError:  # such as a metric of the user's that no row has had yet
            return False


class _SoFar(StoredRun):
    """A run under way, as far as the rounds that have ended."""

    def __init__(self, run: StoredRun, tally: RunTally, makers: list[BlockMaker]) -> None:
        super().__init__(run.store, run.record)
        self.summary, self.clusters, self._makers = tally.summary({}, {}), run.clusters, makers
        self._kept = run._kept

    def _blocks(self) -> Iterator[Block]:
        return (maker.block() for maker in self._makers)

    @cached_property
    def measured(self) -> list[tuple[Measure, Estimate]]:
        """The rates over repeats are only named: nothing here reads their values."""
        found = measures_of(self.summary)
        means = main_measures(m for m, _ in found) if self.spec.repeats > 1 else []
        nothing = Estimate(None, None, None, "none", 0)
        return found + [(mean.figure(kind), nothing) for mean in means for kind in REPEAT_KINDS]
