import io
import json
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from gradewell._core.errors import InputError
from gradewell._data.dataset import load_dataset


def rows_of(source, **options):
    with load_dataset(source, **options) as dataset:
        return list(dataset.rows())


def test_describes_its_rows():
    rows = [{"b": "é", "a": 1}, {"c": None, "a": 2}]
    with load_dataset(iter(rows)) as dataset:
        assert (dataset.label, dataset.row_count) == ("the data", 2)
        assert dataset.columns == ["b", "a", "c"]
        assert list(dataset.lines()) == ['{"b":"é","a":1}'.encode(), b'{"c":null,"a":2}']
        assert list(dataset.rows()) == rows


def test_passes_over_the_rows_do_not_disturb_each_other():
    rows = [{"n": n, "text": "x\n" * 500} for n in range(1000)]
    with load_dataset(rows) as dataset:
        pairs = list(zip(dataset.rows(), dataset.rows(), strict=True))
    assert pairs == [(row, row) for row in rows]


def test_outline_is_the_union_of_shapes():
    rows = [
        {"a": 1, "b": [{"x": 1}], "c": [], "d": {"p": 1}, "e": "text"},
        {"a": [1], "b": [2, {"y": [1]}], "c": {"k": None}, "d": [{"q": 1}]},
        {"a": "text", "d": "text"},
    ]
    assert load_dataset(rows).outline == {
        "a": [None],
        "b": [{"x": None, "y": [None]}],
        "c": {"k": None},
        "d": {"p": None},
        "e": None,
    }


def test_outline_is_bounded_but_keeps_every_column():
    outline = load_dataset([{"ids": dict.fromkeys(range(100_500))}, {"late": 1}]).outline
    assert len(outline["ids"]) == 100_000
    assert "late" in outline


def test_version_follows_the_rows_alone(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("b;a\r\né;1\r\n", encoding="utf-16", newline="")
    version = load_dataset(path).version
    assert version == load_dataset([{"a": "1", "b": "é"}]).version
    assert version != load_dataset([{"a": 1, "b": "é"}]).version


def test_limit_stops_reading():
    assert rows_of(({"n": n} for n in count()), limit=2) == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize(
    "content",
    [b'{"a":"1"}\n{oops', b'[{"a":"1"}, 7]', b'a\n1\n"open'],
)
def test_a_fault_past_the_limit_does_not_count(tmp_path, content):
    path = tmp_path / "data"
    path.write_bytes(content)
    assert rows_of(path, limit=1) == [{"a": "1"}]
    with pytest.raises(InputError, match="line"):
        load_dataset(path)


def test_sample_is_reproducible_ordered_and_even():
    rows = [{"n": n} for n in range(10)]
    draws = [[row["n"] for row in rows_of(rows, sample=3, seed=seed)] for seed in range(300)]
    assert all(len(draw) == 3 and draw == sorted(set(draw)) for draw in draws)
    assert draws[7] == [row["n"] for row in rows_of(rows, sample=3, seed=7)]
    times_drawn = Counter(n for draw in draws for n in draw)
    assert all(65 < times_drawn[n] < 115 for n in range(10))
    assert rows_of(rows, sample=11) == rows


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no rows in the data"),
        ({"a": [1]}, {}, "list of dicts"),
        (None, {}, "not NoneType"),
        ([{"a": 1}, "text"], {}, "row 2: expected a dict"),
        ([{"a": 1}], {"limit": 0}, "limit must be"),
        ([{"a": 1}], {"sample": 0.5}, "sample must be"),
    ],
)
def test_unusable_arguments(source, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(source, **options)


def test_limits_hold_for_python_objects():
    cycle = {}
    cycle["self"] = cycle
    for row in (cycle, {"a": json.loads("[" * 100 + "]" * 100)}):
        with pytest.raises(InputError, match=r"row 1: .* 100 levels"):
            load_dataset([row])
    with pytest.raises(InputError, match=r"row 1: .* 64 MB"):
        load_dataset([{"a": "x" * 2**26}])


def test_dataframe():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {
            "id": ["a", "b"],
            "score": [0.95, float("nan")],
            "count": pandas.array([9007199254740993, None], dtype="Int64"),
            "seen at": pandas.to_datetime(["2024-03-01", None]),
        }
    )
    expected = [
        {"id": "a", "score": 0.95, "count": 9007199254740993, "seen at": "2024-03-01T00:00:00"},
        {"id": "b", "score": None, "count": None, "seen at": None},
    ]
    assert rows_of(frame) == rows_of(frame.set_index("id")) == expected
    assert rows_of(frame.to_dict("records")) == expected
    with pytest.raises(InputError, match='several columns "id"'):
        load_dataset(frame[["id", "id"]])


def test_standard_input_from_a_pipe_needs_no_heavy_import():
    script = (
        "import sys; from gradewell._data.dataset import load_dataset; data = load_dataset('-');"
        "print(data.label, list(data.rows()), {'pandas', 'python_calamine'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input="a;b\n1;2".encode("utf-16"), capture_output=True
    )
    assert done.stdout.strip() == b"standard input [{'a': '1', 'b': '2'}] set()"


@pytest.mark.parametrize("start", [b'{"a": "', b'[{"a": "', b"a,b\n", b'a,b\n"'])
def test_an_endless_row_is_refused(monkeypatch, start):
    class Endless(io.BytesIO):
        def read(self, size):
            return super().read(size).ljust(size, b"x")

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Endless(start), encoding="utf-8"))
    with pytest.raises(InputError, match=r"standard input, line \d: .* 64 MB"):
        load_dataset("-")
