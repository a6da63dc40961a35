import pytest
from hypothesis import given, strategies as st

from gradewell import InputError
from gradewell._data.dataset import chosen_positions, load_dataset
from gradewell._data.where import Where

ROWS = [
    {"topic": "billing", "level": 2, "ok": True, "tags": ["a", "b"], "meta": {"lang": "de"}},
    {"topic": "terms and conditions", "level": 2.0, "ok": False, "tags": '["b"]', "v": "1.10"},
    {"topic": 'say "hi" and x=1', "level": "2", "tags": [], "v": "1.1", "Q and A": "it's"},
    {"topic": "", "level": 1, "meta": {"lang": "en", "a=b": 1}},
]


@pytest.mark.parametrize(
    ("text", "positions"),
    [
        ("topic=billing", [0]),
        (" Topic == 'billing' ", [0]),
        ("topic=Billing", []),
        ("topic!=billing", [1, 2, 3]),
        ("topic=terms and conditions", [1]),
        ("topic=terms and conditions AND level=2", [1]),
        ("""topic='say "hi" and x=1' and v=1.1""", [2]),
        ("Q and A=it's", [2]),
        ("level=2", [0, 1, 2]),
        ("v=1.10", [1]),
        ("ok=True", [0]),
        ("ok=1", []),
        ("tags=b", [0, 1]),
        ("tags=a and tags=b", [0]),
        ("tags!=a", [1, 2, 3]),
        ('tags=""', [2, 3]),
        ('topic=""', [3]),
        ("meta.lang=de", [0]),
        ('meta["a=b"]=1', [3]),
    ],
)
def test_a_condition_picks_the_rows_that_meet_it(text, positions):
    assert Where.parse([text]).positions(ROWS) == positions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "not a condition") for text in ("", "topic", "=a", "topic=", "level>=2")),
        ("topic!=a or topic!=b", 'only by "and"'),
        ("topik!=a", r'no column "topik" for topik!=a.*meta\.lang.*Did you mean "topic"'),
        ("topic=biling", r'No row of the data has topic=biling.*Did you mean "billing"'),
        ("topic=billing and level=1", "all must hold for the same one"),
        ("a=" + "b" * 2000, "2,000 characters"),
    ],
)
def test_a_mistaken_condition_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(ROWS, where=[text])


@given(st.lists(st.booleans()), st.none() | st.integers(1, 9), st.none() | st.integers(1, 9))
def test_where_comes_before_limit_and_sample(flags, limit, sample):
    rows = [{"n": n, "keep": flag} for n, flag in enumerate([*flags, True])]
    with (
        load_dataset(rows, where=["keep=true"], limit=limit, sample=sample) as picked,
        load_dataset([r for r in rows if r["keep"]], limit=limit, sample=sample) as expected,
    ):
        assert (picked.version, picked.drawn_from) == (expected.version, expected.drawn_from)
        chosen = chosen_positions(len(rows), lambda: rows, ["keep=true"], limit, sample)
        assert chosen == [row["n"] for row in picked.rows()]
