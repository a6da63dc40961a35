"""Pairing the calls that were expected with those that were made, as many as can be."""

from typing import Any

from gradewell._data.tools import ToolCall

Pairs = dict[int, int]  # for the place of an expected call, the place of the call that it got


def fits(expected: ToolCall, made: ToolCall) -> bool:
    """An argument that is not expected may have any value."""
    return expected.name == made.name and not differing(expected, made)


def differing(expected: ToolCall, made: ToolCall) -> list[str]:
    wanted, given = (c.arguments if isinstance(c.arguments, dict) else {} for c in (expected, made))
    return [key for key in wanted if key not in given or not _same(wanted[key], given[key])]


def _same(one: Any, other: Any) -> bool:
    """As in JSON, where 1 is 1.0 but is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def in_order(expected: list[ToolCall], made: list[ToolCall]) -> Pairs:
    """The longest common subsequence, so that one missing call is not blamed on those after it."""
    most = [[0] * (len(made) + 1) for _ in range(len(expected) + 1)]  # pairs from [i], [j] on
    for i in reversed(range(len(expected))):
        for j in reversed(range(len(made))):
            paired = most[i + 1][j + 1] + fits(expected[i], made[j])
            most[i][j] = max(paired, most[i + 1][j], most[i][j + 1])
    pairs, i, j = {}, 0, 0
    while most[i][j]:
        if fits(expected[i], made[j]):
            pairs[i] = j
            i, j = i + 1, j + 1
        elif most[i + 1][j] >= most[i][j + 1]:
            i += 1
        else:
            j += 1
    return pairs


def in_any_order(expected: list[ToolCall], made: list[ToolCall]) -> Pairs:
    """A maximum matching: taken greedily, a bare name could use up the call that another needs."""
    if not expected or not made:
        return {}
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array([[int(fits(wanted, call)) for call in made] for wanted in expected])
    columns = maximum_bipartite_matching(graph, perm_type="column")
    return {i: int(j) for i, j in enumerate(columns) if j >= 0}
