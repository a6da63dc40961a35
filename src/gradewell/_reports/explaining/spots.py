"""The search for weak spots: groups of rows that are bad more often than chance allows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import exp, log
from typing import NamedTuple, get_args

import numpy as np

from gradewell._reports.explaining.groups import Group, Grouping, is_id
from gradewell._reports.explaining.result import Kind
from gradewell._reports.table.columns import Mask, Positions
from gradewell._stats.enrichment import Enrichment, family_size

SIGNIFICANCE = 0.05  # for all groups together

_MOST_SPOTS = 8
_MOST_ALIKE = 3
_ALIKE = 0.7  # of the rows in either of two sets are in both, if they are much the same
_VERDICT = re.compile(
    r"(?<![a-z])(?:pass(?:ed)?|fail(?:ed|s)?|(?:in)?correct|right|wrong|good|bad|ok|success|error"
    r"|verdict|result|outcome|score|grade|rating)(?![a-z])",
    re.IGNORECASE,
)


class Spot(NamedTuple):
    group: Group
    p_value: float  # adjusted for the groups that were tried
    alike: list[Group]  # others with much the same rows


class Search(NamedTuple):
    spots: list[Spot]
    tried: int
    restating: list[str]  # the columns that were set aside, as they only repeat the verdict


def search(grouping: Grouping, eligible: Mask, bad: Mask, clusters: Positions | None) -> Search:
    """The strongest spot is taken first, and each later one must also hold on the rows left.

    A response's length may be a result of failing, so it comes after all that went into a row.
    """
    restating = _restating(grouping.groups, eligible, bad)
    groups = [each for each in grouping.groups if each.column not in restating]
    sizes = np.array([np.count_nonzero(eligible[each.rows]) for each in groups], np.intp)
    tried = family_size(sizes, int(bad.sum()), int(eligible.sum()), SIGNIFICANCE)
    spots: list[Spot] = []
    clusterings = [grouping.questions, *([] if clusters is None else [clusters])]
    left = eligible.copy()
    for is_late in (False, True) if tried else ():
        part = [each for each in groups if each.is_of_response == is_late]
        clusterings += [grouping.responses] if is_late else []  # one stock reply is one length
        spots += _take(part, eligible, left, bad, clusterings, tried)
    return Search(spots[:_MOST_SPOTS], tried, [each for each in restating if each != "response"])


def _take(
    groups: list[Group],
    eligible: Mask,
    left: Mask,
    bad: Mask,
    clusterings: Sequence[Positions],
    tried: int,
) -> list[Spot]:
    """The spots among some groups, the strongest first. Their rows are taken out of `left`."""
    level = SIGNIFICANCE / tried

    def holding(groups: list[Group], rows: Mask) -> list[tuple[float, Group]]:
        found = Enrichment(rows, bad, clusterings, level).log_p_values([g.rows for g in groups])
        return [(p, g) for p, g in zip(found.tolist(), groups, strict=True) if p <= log(level)]

    overall = holding(groups, eligible)
    strengths = {group.label: p for p, group in overall}
    groups, spots = [group for _, group in overall], list[Spot]()
    while len(spots) < _MOST_SPOTS and (found := holding(groups, left)):
        found.sort(key=lambda each: (round(each[0], 6), _obscurity(each[1])))
        strongest = _mask(found[0][1].rows, eligible)
        alike = [g for _, g in found if _overlap(g.rows, strongest, eligible) >= _ALIKE]
        group = min(alike, key=lambda each: get_args(Kind).index(each.kind))
        families = {_family(group): group}
        named = [g for g in alike if g is not group and families.setdefault(_family(g), g) is g]
        spots.append(Spot(group, exp(strengths[group.label]) * tried, named[:_MOST_ALIKE]))
        left[group.rows] = False
        groups = [each for each in groups if _family(each) != _family(group)]
    return sorted(spots, key=lambda spot: strengths[spot.group.label])


def _obscurity(group: Group) -> tuple[bool, int]:
    """Of groups with the same rows, a long word or a short value says the most, an id the least."""
    return is_id(group.column), -len(group.value) if group.kind == "word" else len(group.value)


def _family(group: Group) -> tuple[str, ...]:
    """A column's ranges that open the same way are one finding, wherever they are cut."""
    is_range = group.kind in ("range", "length")
    return group.column, group.kind, group.value[0] if is_range else group.value


def _mask(rows: Positions, within: Mask) -> Mask:
    mask = np.zeros(within.size, bool)
    mask[rows] = within[rows]
    return mask


def _overlap(rows: Positions, others: Mask, within: Mask) -> float:
    """The share of the rows in either that are in both."""
    both = np.count_nonzero(others[rows])
    return float(both / (np.count_nonzero(within[rows]) + np.count_nonzero(others) - both))


def _restating(groups: Sequence[Group], eligible: Mask, bad: Mask) -> list[str]:
    """The columns that are worded as a verdict, and pick much the same rows as this one.

    Any other that goes with every failure, such as a language or a flag, is the finding.
    """
    by_column = defaultdict(list)
    for group in groups:
        if group.kind in ("value", "range") or group.is_of_response:
            by_column[group.column].append(group)
    found = []
    for column, own in by_column.items():
        values = {each.value.lower() for each in own if each.kind == "value"}
        is_named = _VERDICT.search(column) or (values and all(map(_VERDICT.fullmatch, values)))
        is_suspect = is_named or own[0].is_of_response
        if is_suspect and any(each >= _ALIKE for each in _agreements(own, eligible, bad)):
            found.append(column)
    return found


def _agreements(groups: Sequence[Group], eligible: Mask, bad: Mask) -> Iterator[float]:
    """How far each group, and then the mostly bad values together, are a column's bad rows."""
    covered, together = np.zeros((2, eligible.size), bool)
    for group in groups:
        covered[group.rows] = True
    bad_rows, good_rows = (np.count_nonzero(each & covered) for each in (bad, eligible & ~bad))

    def agreement(rows: Positions) -> float:
        hits = np.count_nonzero(bad[rows])
        misses = np.count_nonzero(eligible[rows]) - hits
        wrong = misses + bad_rows - hits
        right = min(hits, good_rows - misses)  # on the rarer side, or a wide range would agree
        return float(right / (right + wrong)) if right else 0.0

    for group in groups:
        yield agreement(group.rows)
        if group.kind == "value" and 2 * bad[group.rows].sum() > eligible[group.rows].sum():
            together[group.rows] = True
    yield agreement(np.flatnonzero(together))
