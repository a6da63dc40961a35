import os
from pathlib import Path
from typing import Any, ClassVar, Literal

import pytest

from gradewell import InputError, RougeType
from gradewell._core.settings import load_settings
from gradewell._evaluators.catalog import evaluator_class, keywords, open_options
from gradewell._evaluators.entries import parse_entry
from gradewell._evaluators.options import options_of
from gradewell._server.admission import ServerPolicy


class Base:
    text_options = ("greeting",)
    option_help: ClassVar = {"greeting": "How to begin."}


class Sample(Base):
    text_options = ("farewell",)

    def __init__(
        self,
        model_config=None,
        count: int = 1,
        share: "float | None" = None,
        strict: bool = False,
        mode: Literal["a", "b"] | None = None,
        kind: RougeType = RougeType.ROUGE_1,
        greeting: str = "",
        farewell: str = "",
        url: str = "http://internal.example",
        folder: Path | None = None,
        file: int | os.PathLike[str] = 0,
        anything: Any = 1,
        bare_threshold=1,
        is_reasoning_model: bool = False,
        **others: int,
    ): ...


def test_an_option_is_open_by_its_type_or_where_its_class_lists_it():
    options = options_of(Sample)
    by_type, listed = ["count", "share", "strict", "mode", "kind"], ["greeting", "farewell"]
    assert [name for name, each in options.items() if each.is_open] == by_type + listed
    assert options["greeting"].help == "How to begin."


def test_a_closed_options_default_is_not_shown():
    options = options_of(Sample)
    assert (options["url"].default, options["count"].default) == (None, 1)


def test_a_value_is_checked_against_its_type():
    options = options_of(Sample)
    assert options["kind"].checked("rouge2") is RougeType.ROUGE_2
    assert options["mode"].checked(None) is None
    for name in ("count", "share", "strict", "mode", "kind"):
        with pytest.raises(InputError, match=name):
            options[name].checked("notes.txt")


def test_an_annotation_that_cannot_be_read_opens_nothing():
    class Unreadable:
        def __init__(self, place: "Unknown" = 1): ...  # noqa: F821

    assert not options_of(Unreadable)["place"].is_open


@pytest.mark.parametrize("option", ["rubric", "corpus", "local_model", "is_reasoning_model"])
def test_no_caller_may_name_a_file_or_a_model_of_any_evaluator(option):
    policy = ServerPolicy(load_settings())
    for keyword in keywords():
        assert option not in open_options(keyword)
        with pytest.raises(InputError, match=f'cannot set "{option}"'):
            policy.admit(parse_entry(keyword, {option: "x"}))


@pytest.mark.parametrize("keyword", keywords())
def test_every_built_in_option_is_explained(keyword):
    assert [
        each.name for each in options_of(evaluator_class(keyword)).values() if not each.help
    ] == []
