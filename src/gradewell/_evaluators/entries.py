"""An evaluator's entry in a definition: parsed once into its kind, and built."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.settings import validated
from gradewell._core.user_code.loading import absolute_reference, load_callable, storable_definition
from gradewell._core.values import digest
from gradewell._data.mapping import references_in
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import (
    Plugin,
    evaluator_class,
    is_keyword,
    path_options,
    plugin_named,
)
from gradewell._evaluators.custom import FlowEvaluator, adapt_callable
from gradewell._evaluators.graders.grader import build_grader
from gradewell._evaluators.options import options_of, takes_judge
from gradewell._evaluators.prompted import build_prompty_evaluator, build_shared_prompty_evaluator
from gradewell._evaluators.safety.base import SafetyEvaluator
from gradewell._flows.flow import Flow
from gradewell._flows.loaded import unwrapped
from gradewell._flows.loading import flow_of_entry
from gradewell._models.connection import Connect, NoJudgeError, resolve_connection
from gradewell._prompts.untrusted import parse_untrusted_prompty
from gradewell._targets.catalog import is_prompty_file, names_a_flow

Kind = Literal[
    "keyword",  # {use: rouge}, built in or a plugin's
    "grader",  # {type: string_check}
    "rubric",  # {prompty: TEXT}, as the library holds one and as a server is sent one
    "rubric_file",  # {use: tone.prompty}
    "flow",  # {flow: FOLDER}
    "reference",  # any other use: code as file.py:name, a flow, or a name in the library
]

CRITERION = "criterion"

_USE = re.compile(r"[\w./\\@~-]+|.+:\w+|.+\.(?:prompty|ya?ml)", re.ASCII)  # and so no sentence
_LONGEST_NAME = 60


@dataclass(frozen=True)
class EvaluatorEntry:
    name: str
    kind: Kind
    source: str  # what `use` or `flow` names. A grader and a rubric have none
    options: dict[str, Any]  # its other keys
    mapping: dict[str, Any] | None  # its `map`, if it has one
    library_version: str | None = None  # such as "tone@2"


def parse_entry(name: str, written: Mapping[str, Any]) -> EvaluatorEntry:
    """Tell an entry's kind from its text alone, so that a server can judge it safely."""
    options = dict(written)
    mapping = None
    if "map" in options:
        mapping = references_in(validated(options.pop("map"), dict[str, Any], "map"))
    if "use" not in options:
        if "prompty" in options:
            return EvaluatorEntry(name, "rubric", "", options, mapping)
        if "type" in options:
            return EvaluatorEntry(name, "grader", "", options, mapping)
        if "flow" in options:
            flow = validated(options.pop("flow"), str, "flow")
            return EvaluatorEntry(name, "flow", flow, options, mapping)
        if CRITERION in options and not plugin_named(name):
            return EvaluatorEntry(name, "keyword", CRITERION, options, mapping)
    use = options.pop("use", name)
    if not isinstance(use, str):
        raise InputError(f'"use" must name an evaluator, not {use!r}.')
    if name == CRITERION and not _USE.fullmatch(use):  # criterion: The answer is polite
        return EvaluatorEntry(name, "keyword", CRITERION, {CRITERION: use, **options}, mapping)
    if is_prompty_file(use):
        return EvaluatorEntry(name, "rubric_file", use, options, mapping)
    return EvaluatorEntry(
        name, "keyword" if is_keyword(use) else "reference", use, options, mapping
    )


def criterion_name(sentence: str) -> str:
    """Its words, in any script, as a name for a gate. One that is cut short ends in a hash."""
    folded = unicodedata.normalize("NFKC", sentence).lower().replace("'", "").replace("\u2019", "")
    # Not \w, which leaves out the vowel marks of Hindi or Thai.
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split()
    name = "_".join(words[1:] if words[:1] == ["the"] else words)
    if len(name) > _LONGEST_NAME:
        return _marked(name[:_LONGEST_NAME].rsplit("_", 1)[0], sentence)
    # One word could be a keyword, or mean something else in a run, as "errors" does in a gate.
    return f"criterion_{name}".rstrip("_") if name.isascii() and "_" not in name else name


def _marked(name: str, sentence: str) -> str:
    return f"{name}_{digest(sentence.strip())[:6]}"


def with_criteria(
    entries: Mapping[str, dict[str, Any]], criteria: Iterable[dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The entries, and those criteria that are not yet among them, each under a name of its own.

    Sentences with the same words all get a hash, so that their order does not decide their names.
    """
    known = set(map(repr, entries.values()))
    new = [each for key, each in {repr(c): c for c in criteria}.items() if key not in known]
    sentences = [validated(each[CRITERION], str, CRITERION) for each in new]
    names = list(map(criterion_name, sentences))
    uses = Counter([*entries, *names])
    joined = dict(entries)
    for wish, sentence, entry in zip(names, sentences, new, strict=True):
        name = _marked(wish, sentence) if uses[wish] > 1 else wish
        if joined.setdefault(name, entry) is not entry:
            raise InputError(f'The criterion "{sentence}" is given twice. Give each a name.')
    return joined


@dataclass(frozen=True)
class BuildContext:
    """Where an entry's files are, and how its models are reached."""

    folder: Path = field(default_factory=Path.cwd)
    connect: Connect = resolve_connection


def as_evaluator(name: str, given: Any) -> Evaluator:
    """The evaluator that an object stands for: itself, a callable, a flow, or a definition."""
    if isinstance(given, str | Mapping):
        written = {"use": given} if isinstance(given, str) else given
        return build_evaluator(parse_entry(name, written), BuildContext())
    flow = unwrapped(given)
    return FlowEvaluator(flow) if isinstance(flow, Flow) else adapt_callable(name, given)


def build_evaluator(entry: EvaluatorEntry, context: BuildContext) -> Evaluator:
    evaluator = _build(entry, context)
    evaluator.library_version = entry.library_version
    return evaluator


def _build(entry: EvaluatorEntry, context: BuildContext) -> Evaluator:
    name, source, options = entry.name, entry.source, dict(entry.options)
    folder, connect = context.folder, context.connect
    match entry.kind:
        case "keyword" if plugin := plugin_named(source):
            return _build_plugin(plugin, options, context)
        case "grader":
            return build_grader(name, options, connect)
        case "rubric":
            return build_shared_prompty_evaluator(name, options, connect)
        case "rubric_file":
            return build_prompty_evaluator(folder / source, options, connect)
        case "flow" | "reference" if entry.kind == "flow" or names_a_flow(source, folder):
            return FlowEvaluator(flow_of_entry({"flow": source, **options}, folder, connect))
        case "reference" if ":" in source or source.endswith(".py"):
            reference = absolute_reference(source, folder)
            evaluator = adapt_callable(name, load_callable(reference, options))
            evaluator.definition = storable_definition(reference, options)
            return evaluator
    # Or else a mistyped keyword, for which the catalog has advice.
    return _build_built_in(name, evaluator_class(source), options, context)


def _build_built_in(
    name: str, cls: type[Evaluator], options: dict[str, Any], context: BuildContext
) -> Evaluator:
    if "rubric" in options_of(cls) and "prompty" in options:  # the text, in place of a file
        if "rubric" in options:
            raise InputError(f'{name} has both "rubric" and "prompty". Leave one out.')
        text = validated(options.pop("prompty"), str, "prompty")
        options["rubric"] = parse_untrusted_prompty(text, origin=name)
    _refuse_unknown(options, cls, cls.keyword)
    for known in options_of(cls).values():
        if known.takes_number and isinstance(options.get(known.name), str):  # threshold: "4"
            options[known.name] = known.checked(options[known.name])
    for option in path_options(cls):
        if option != "local_model" and isinstance(options.get(option), str):
            options[option] = context.folder / Path(options[option]).expanduser()
    model = options.get("local_model")  # a folder, or else a model's name
    if isinstance(model, str) and (context.folder / model).is_dir():
        options["local_model"] = context.folder / model
    if issubclass(cls, SafetyEvaluator) and cls.without_judge:
        judge = options.pop("judge", None)
        if options.get("backend") != "local" and not model:
            with contextlib.suppress(NoJudgeError):  # the evaluator knows what to do without one
                options["model_config"] = context.connect(judge)
    elif cls.may_lack_judge:
        with contextlib.suppress(NoJudgeError):
            options["model_config"] = context.connect(options.pop("judge", None))
    elif takes_judge(cls):
        options["model_config"] = context.connect(options.pop("judge", None))
    return cls(**options)


def _build_plugin(plugin: Plugin, options: dict[str, Any], context: BuildContext) -> Evaluator:
    source = plugin.load()
    _refuse_unknown(options, source, plugin.keyword)
    judge = context.connect(options.pop("judge", None)) if takes_judge(source) else None
    return plugin.build(options, judge)


def _refuse_unknown(options: Mapping[str, Any], source: Any, keyword: str) -> None:
    known = [*options_of(source), *(["judge"] if takes_judge(source) else [])]
    for option in options:
        if option not in known:
            listed = f" Its options are: {', '.join(known)}." if known else " It takes none."
            advice = did_you_mean(option, known) or listed
            raise InputError(f'{keyword} has no option "{option}".{advice}')
