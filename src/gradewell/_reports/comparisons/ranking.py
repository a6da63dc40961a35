"""Several runs in order of quality, with what each costs and how long it takes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from gradewell._core.errors import InputError
from gradewell._core.spec import TARGET
from gradewell._reports.comparisons.caveats import caveats
from gradewell._reports.comparisons.comparison import Ranked, Ranking
from gradewell._reports.comparisons.paired_runs import PairedRuns, names_of
from gradewell._reports.evidence import NO_ROW, SIGNIFICANCE, Expected, evidence_of
from gradewell._reports.measures import (
    LATENCY_RESOLUTION,
    Measure,
    find_measure,
    main_measures,
    spending_named,
    titles_of,
)
from gradewell._reports.run import ScoredRun
from gradewell._reports.table.blocks import State
from gradewell._reports.table.columns import Mask, Positions, Values
from gradewell._stats.estimate import Estimate, Tally
from gradewell._stats.paired import Scale, holm, paired_difference


def rank_runs(
    runs: Sequence[ScoredRun],
    metric: str | None = None,
    id_column: str | None = None,
    cluster_by: str | None = None,
) -> Ranking:
    """On the rows that all have. One that a run left unscored counts as the worst it could be."""
    pairs = [PairedRuns(runs[0], other, id_column, cluster_by) for other in runs[1:]]
    rows, shared = _shared_rows(pairs), _shared_measures(pairs)
    measures = [_named(metric, shared)] if metric else _by_default(shared)
    scores, lost = _quality(runs, rows, measures)
    counts = ~np.isnan(scores[0])
    if not counts.any():
        raise InputError("No run has a score on the rows that all of them share.")
    rows, scores = rows[:, counts], scores[:, counts]
    clusters = _clusters(runs, rows, cluster_by)
    only = measures[0] if len(measures) == 1 else None
    scale, wants_more = (only.scale, only.wants_more is not False) if only else ((0, 1), True)
    entries = [
        Ranked(
            name=name,
            run_id=run.id,
            quality=_estimate(own, scale, clusters),
            unscored=int(unscored.sum()),
            cost_per_1000_rows=None if (cost := _spent(run, at, "cost")) is None else 1000 * cost,
            latency_p50=_spent(run, at, "latency.p50"),
            latency_p95=_spent(run, at, "latency.p95"),
        )
        for name, run, at, own, unscored in zip(
            names_of(runs), runs, rows, scores, lost, strict=True
        )
    ]
    goods = [_goods(each, wants_more) for each in entries]
    order = sorted(range(len(runs)), key=lambda at: np.nan_to_num(-goods[at], nan=np.inf).tolist())
    alike, unbeaten = _alike(scores[order], scale, clusters), _unbeaten(np.array(goods)[order])
    warnings = [text for each in pairs for text in caveats(runs[0], each.candidate, each.pairing)]
    return Ranking(
        runs=[
            replace(entries[at], place=n + 1, alike=alike[n], is_unbeaten=unbeaten[n])
            for n, at in enumerate(order)
        ],
        metrics=[each.label for each in measures],
        is_rate=only.is_rate if only else True,
        higher_is_better=wants_more,
        rows=rows.shape[1],
        warnings=[*_notes(measures, [] if metric else shared), *dict.fromkeys(warnings)],
        choices={each.key: each.caption for each in shared if not each.is_statistic},
        titles=titles_of(shared),
    )


def _shared_rows(pairs: Sequence[PairedRuns]) -> Positions:
    """For each run, the positions of the rows that all have."""
    size = pairs[0].baseline.spec.data.rows
    rows = np.full((len(pairs) + 1, size), NO_ROW)
    rows[0] = np.arange(size)
    for own, each in zip(rows[1:], pairs, strict=True):
        own[each.positions[0]] = each.positions[1]
    if not (is_shared := (rows != NO_ROW).all(axis=0)).any():
        raise InputError("No row is in all of the runs. Rank runs of the same questions.")
    return np.asarray(rows[:, is_shared])


def _shared_measures(pairs: Sequence[PairedRuns]) -> list[Measure]:
    """Each as the run that knows most defines it: an older file does not say its scales."""
    each_has = [{m.key: m for m in each.all_measures if m.step != TARGET} for each in pairs]
    return [
        max((own[key] for own in each_has), key=_has_worst_and_best)
        for key in each_has[0]
        if all(key in own for own in each_has)
    ]


def _has_worst_and_best(measure: Measure) -> bool:
    return measure.wants_more is not None and None not in measure.scale


def _named(name: str, shared: Sequence[Measure]) -> Measure:
    is_score = any(name in (*m.keys, m.name, m.step, m.metric.name) for m in shared)
    if spending_named(name) and not is_score:
        raise InputError(f"Runs are ranked by quality, with {name} beside it. Name a score.")
    measure = find_measure(name, shared)
    if measure.is_statistic:
        raise InputError(f"{name} has no value for each row. Rank by a mean, such as accuracy.")
    return measure


def _by_default(shared: Sequence[Measure]) -> list[Measure]:
    main = main_measures(shared)
    directed = [each for each in main if each.wants_more is not None]
    if found := directed if len(directed) == 1 else list(filter(_has_worst_and_best, main)):
        return found
    if not main:
        raise InputError("No metric is in all of the runs. Give their evaluators the same names.")
    raise InputError(
        "No metric of these runs declares its scale and which way is better, so name the one to "
        f"rank by. There are: {', '.join(each.name for each in main)}."
    )


def _notes(used: Sequence[Measure], offered: Sequence[Measure]) -> Iterator[str]:
    if unused := [each.name for each in main_measures(offered) if each not in used]:
        yield f"Quality leaves out what declares no scale or direction: {', '.join(unused)}."
    for each in (each for each in used if each.higher_is_better is None):
        if each.wants_more is not False:
            yield (
                f"More of {each.name} is presumed to be better. If less is, declare a Metric with "
                "higher_is_better=False."
            )


def _quality(
    runs: Sequence[ScoredRun], rows: Positions, measures: Sequence[Measure]
) -> tuple[Values, Mask]:
    """Each run's value for each row, or NaN where none scored it; and where it lost a score.

    Several metrics count as shares of their scales, and each evaluator has the same weight.
    """
    if len(measures) == 1:
        return _at_worst(runs, rows, measures[0])
    total, weights, lost = np.zeros(rows.shape), np.zeros(rows.shape), np.zeros(rows.shape, bool)
    per_step = Counter(each.step for each in measures)
    for measure in measures:
        values, unscored = _at_worst(runs, rows, measure)
        low, high = (end or 0 for end in measure.scale)
        shares = (values - low if measure.wants_more else high - values) / (high - low)
        total += np.nan_to_num(shares) / per_step[measure.step]
        weights += ~np.isnan(shares) / per_step[measure.step]
        lost |= unscored
    return total / np.where(weights > 0, weights, np.nan), lost


def _at_worst(runs: Sequence[ScoredRun], rows: Positions, measure: Measure) -> tuple[Values, Mask]:
    """Every run should have scored what any did. An endless scale ends at the worst score seen."""
    # Against itself, so that a conversation's harm is that of its worst turn, as in a comparison.
    found = [
        evidence_of(measure, Expected(run, at, run, at)) for run, at in zip(runs, rows, strict=True)
    ]
    scores, wants_more = np.array([each.after for each in found]), measure.wants_more is not False
    scored = np.array([(~np.isnan(each.cells)).mean(axis=1) for each in found])
    lost = 1 - np.divide(scored, most := scored.max(axis=0), np.ones_like(scored), where=most > 0)
    if not lost.any():
        return scores, lost > 0
    if (worst := measure.scale[0 if wants_more else 1]) is None:
        worst = float(np.nanmin(scores) if wants_more else np.nanmax(scores))
    filled = (1 - lost) * np.nan_to_num(scores) + lost * worst
    return np.where(lost > 0, filled, scores), lost > 0


def _clusters(runs: Sequence[ScoredRun], rows: Positions, column: str | None) -> Positions | None:
    for run, at in zip(runs, rows, strict=True):
        if (clusters := run.clusters_by(column) if column else run.clusters) is not None:
            return np.asarray(clusters[at])
    return None


def _estimate(values: Values, scale: Scale, clusters: Positions | None) -> Estimate:
    tally = Tally()
    for at, value in enumerate(values.tolist()):
        tally.add(value, None if clusters is None else int(clusters[at]))
    return tally.estimate(*scale, 0, 0)


def _spent(run: ScoredRun, rows: Positions, name: str) -> float | None:
    """None unless it is known of every answer, since the rest may be the dearest."""
    if not run.spec.target or not (measure := spending_named(name)):
        return None
    column = run.table.column(measure)
    if (np.isnan(column.values) & (column.step_states == State.SCORED))[rows].any():
        return None
    return column.estimate(measure, rows, None).value


def _goods(entry: Ranked, wants_more: bool) -> Values:
    """Quality, cost and latency, each so that more is better, and NaN if it is unknown."""
    figures = np.array([entry.quality.value, entry.cost_per_1000_rows, entry.latency_p50], float)
    rounded = np.array([float(f"{each:.12g}") for each in figures])  # or a sum's order breaks ties
    return np.asarray(rounded * [1 if wants_more else -1, -1, -1])


def _unbeaten(goods: Values) -> list[bool | None]:
    """None where an unknown figure would decide. What is known of no run is left aside."""
    known = ~np.isnan(goods).all(axis=0)
    goods, resolution = goods[:, known], np.array([0, 0, LATENCY_RESOLUTION])[known]

    def verdict(own: Values, others: Values) -> bool | None:
        others = np.where(np.abs(others - own) < resolution, own, others)
        if ((others >= own).all(axis=1) & (others > own).any(axis=1)).any():
            return False
        is_open = ~(others < own).any(axis=1) & np.isnan(others - own).any(axis=1)
        return None if is_open.any() else True

    return [verdict(own, np.delete(goods, at, axis=0)) for at, own in enumerate(goods)]


def _alike(scores: Values, scale: Scale, clusters: Positions | None) -> list[tuple[int, ...]]:
    """For each run, the places of those that it cannot be told from. All pairs are one family."""
    pairs = list(combinations(range(len(scores)), 2))
    level = SIGNIFICANCE / len(pairs)
    differences = (
        paired_difference(scores[i], scores[j], scale=scale, clusters=clusters, significance=level)
        for i, j in pairs
    )
    adjusted = holm([each.p_value for each in differences])
    unclear = [pair for pair, p in zip(pairs, adjusted, strict=True) if p >= SIGNIFICANCE]
    return [
        tuple(i + j - own + 1 for i, j in unclear if own in (i, j)) for own in range(len(scores))
    ]
