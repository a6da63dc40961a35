"""eval.yaml, gradewell.toml and Prompty files, as people type them or paste them from a page."""

from pathlib import Path

import pytest

from gradewell._core.errors import InputError
from gradewell._core.settings import load_settings
from gradewell._engine.definition import read_definition
from gradewell._prompts.prompty import load_prompty


def definition(text):
    Path("eval.yaml").write_text(text, encoding="utf-8")
    return read_definition(Path("eval.yaml"))


def test_a_version_is_scored_and_tagged_as_typed(gradewell):
    Path("data.csv").write_text("response\n3.10\n")
    definition(
        "data: data.csv\nname: 2.0\ntags: {version: 1.10, commit: 1234e56, 2024: True}\n"
        "map: {ground_truth: {literal: 3.10}}\nevaluators:\n  same: {type: string_check, "
        "operation: eq, input: '{{item.response}}', reference: '{{item.ground_truth}}'}\n"
    )
    assert gradewell("run", "eval.yaml", "--gate", "same>=1").code == 0
    (run,) = gradewell("runs", "--json").json
    assert run["name"] == "2.0"
    assert run["tags"] == {"version": "1.10", "commit": "1234e56", "2024": "True"}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("3.10", "3.10"),
        ("1234e56", "1234e56"),
        ("+1_000", "+1_000"),
        ("[3.10, 3.11]", ["3.10", 3.11]),
        ("3", 3),
        ("0.5", 0.5),
        ("False", False),
    ],
)
def test_a_literal_is_a_number_only_if_that_reads_as_typed(typed, value):
    mapping = f"map: {{x: {{literal: {typed}}}}}"
    read = definition(
        f"data: d\n{mapping}\nevaluators: {{e: {{{mapping}}}}}\ntarget: [{{{mapping}}}]"
    )
    found = read.map, read.evaluators["e"]["map"], read.target[0]["map"]
    assert repr(found) == repr(({"x": {"literal": value}},) * 3)


def test_a_quoted_threshold_is_a_number(gradewell):
    Path("data.csv").write_text("response,ground_truth\nred car,red bus\n")
    for threshold, passed in (("0.4", 1), ("0.6", 0)):
        definition(f'data: data.csv\nevaluators: {{f1_score: {{threshold: "{threshold}"}}}}')
        metrics = gradewell("run", "eval.yaml", "--json").json["metrics"]
        assert metrics["f1_score.binary_aggregate"] == passed


def test_an_option_stays_a_number_though_a_tag_shares_it():
    read = definition("data: d\ntags: {limit: &n 0.50}\nevaluators: {f1_score: {threshold: *n}}")
    assert (read.tags, read.evaluators) == ({"limit": "0.50"}, {"f1_score": {"threshold": 0.5}})


@pytest.mark.parametrize(
    "rest",
    [
        "map:\nname:\xa0x\nlimit: 3",
        "map:\n\xa0\xa0query: prompt",
        "map:\n  query:\xa0prompt",
        "evaluators:\n-\xa0f1_score",
        "map:\nlimit: 3\xa0",
        "map:\nlimit: 3\xa0# few",
        "map:\nevaluators: [bleu,\xa0f1_score]",
        "description: 20\xa0kg each\nname:\xa0x\nlimit: 3",
    ],
)
def test_a_no_break_space_in_yaml_is_named(rest):
    with pytest.raises(InputError, match=r"line 3: .* a no-break space \(U\+00A0\). Type a plain"):
        definition(f"data: d\n{rest}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("map:\n\tquery: q", "line 2: .* a tab"), ("```yaml\ndata: d\n```", "line 1: .* code fence")],
)
def test_other_slips_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        definition(text)


def test_a_no_break_space_hides_no_marker_of_a_prompty_file():
    text = "---\xa0\nname: Tone\n---\xa0\nsystem\xa0:\nBe fair.\n\xa0user:\xa0\nHello\n"
    Path("a.prompty").write_text(text, encoding="utf-8")
    prompty = load_prompty("a.prompty")
    assert prompty.name == "Tone"
    assert prompty.request({}).messages == [
        {"role": "system", "content": "Be fair."},
        {"role": "user", "content": "Hello"},
    ]


def test_a_no_break_space_in_a_text_is_kept():
    read = definition('data: d\nname: "\xa0x"\ndescription: 20\xa0kg, pourquoi\xa0?\n')
    assert (read.name, read.description) == ("\xa0x", "20\xa0kg, pourquoi\xa0?")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('judge\xa0= "m"', "a no-break space"),
        ('judge =\u202f"m"', "a narrow no-break space"),
        ('\u200bjudge = "m"', "a zero width space .* Remove it"),
        ("judge = \u201cm\u201d", 'a left double quotation mark .* Type a plain "'),
    ],
)
def test_a_lookalike_in_toml_is_named(line, cause):
    Path("gradewell.toml").write_text(f"# 20\xa0kg\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"line 2: the TOML is wrong: it holds {cause}"):
        load_settings()


def test_a_number_where_a_grader_wants_text_is_refused_with_the_cure(gradewell):
    Path("data.csv").write_text("response\n3.10\n")
    grader = "{type: string_check, operation: eq, input: '{{item.response}}', reference: 3.10}"
    definition(f"data: data.csv\nevaluators: {{same: {grader}}}")
    done = gradewell("run", "eval.yaml")
    assert done.code == 2
    assert "reference must be text, not a number. Put it in quotes." in " ".join(done.err.split())
