import numpy as np
import pytest
from hypothesis import given, strategies as st

from gradewell._core.scores import Metric
from gradewell._reports.table.histogram import histogram


def bars(values, metric):
    chart = histogram([np.array(values, dtype=float)], metric)
    return [(bar.label, bar.rows, bar.fails) for bar in chart.bars], chart.pass_line


def test_whole_scores_get_a_bar_each_and_the_pass_line_stands_between_them():
    assert bars([2, 3, 3, np.nan], Metric("m", 1, 5, 3)) == ([("2", 1, True), ("3", 2, False)], 40)


def test_the_pass_line_follows_the_direction():
    harm = Metric("m", 0, 7, 3, higher_is_better=False)
    assert bars([3, 4], harm) == ([("3", 1, False), ("4", 1, True)], 50)


def test_a_value_on_an_edge_is_in_the_bin_that_starts_there():
    found, line = bars([0.29, 0.3, 1], Metric("m", 0, 1, 0.3))
    assert found == [("0.2 to 0.3", 1, True), ("0.3 to 0.4", 1, False), ("0.9 to 1", 1, False)]
    assert line == pytest.approx(30)


def test_no_scores_give_no_chart():
    assert histogram([np.array([np.nan])], Metric("m")) is None


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_every_value_is_in_one_bar_inside_the_chart(values):
    chart = histogram([np.array(values)], Metric("m"))
    assert sum(bar.rows for bar in chart.bars) == len(values)
    assert all(0 <= bar.x < bar.x + bar.width <= 100 for bar in chart.bars)
    assert max(bar.height for bar in chart.bars) == 100


def test_each_bin_of_counts_spans_equally_many_whole_numbers():
    found, _ = bars(range(7, 23), Metric("words"))
    assert found == [(f"{start} to {start + 1}", 2, False) for start in range(7, 23, 2)]
