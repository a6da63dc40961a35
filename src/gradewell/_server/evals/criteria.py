"""An eval's testing criteria, as the evaluators of a definition."""

from collections.abc import Iterable
from itertools import count

from msgspec import Struct

from gradewell._core.errors import InputError, blaming, did_you_mean
from gradewell._core.secrets import holds_key
from gradewell._core.values import Fields
from gradewell._data.namespaces import TEXT, TOOLS
from gradewell._engine.definition import Definition, Entry
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell._evaluators.catalog import built_in_named, evaluator_class, is_keyword, keywords
from gradewell._evaluators.options import takes_judge
from gradewell._prompts.item_template import ItemTemplate
from gradewell._server.context import Context
from gradewell._server.evals.wire import read
from gradewell._server.submission import with_jobs

FOUNDRY = "azure_ai_evaluator"

_BUILT_IN = "builtin."
_OPTION_NAMES = {"model": "judge", "deployment_name": "judge", "pass_threshold": "threshold"}
_NO_OPTIONS = ("use", "type", "flow", "prompty", "map")  # they would make it another evaluator
_TARGET_OUTPUTS = {TEXT: "response", "output_items": "response", TOOLS: "tool_calls"}
_DEFAULT_THRESHOLD = 0.5


class _Foundry(Struct):
    evaluator_name: str
    evaluator_version: str | int | None = None
    initialization_parameters: Fields | None = None
    data_mapping: Fields | None = None


def accepted(context: Context, given: list[Fields]) -> list[Fields]:
    """The criteria as they are kept and echoed, once each has been built to check it."""
    if holds_key(given):
        raise InputError("testing_criteria hold a key or a password, which cannot be stored here.")
    criteria = []
    taken = {DEFAULT_MAPPING, TARGET_MAPPING, "data"}  # names that mean something else in a run
    for index, criterion in enumerate(given):
        name = criterion.get("name")
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"testing_criteria[{index}] needs a name, in printable text.")
        ids = (f"{name}-{number}" if number > 1 else name for number in count(1))
        taken.add(unique := next(each for each in ids if each not in taken))
        criteria.append(_with_defaults(criterion) | {"id": unique})
    asked = Definition("-", evaluators_of(criteria, has_target=True))
    with_jobs(context, asked, _require_pass_lines)
    return criteria


def _require_pass_lines(jobs: list[Job]) -> None:
    for name, evaluator in jobs[0].evaluators.items():
        if all(metric.threshold is None for metric in evaluator.metrics):
            raise InputError(
                f'The criterion "{name}" has no pass line, so no row could pass. '
                "Give it a threshold in initialization_parameters."
            )


def _with_defaults(criterion: Fields) -> Fields:
    match criterion.get("type"):
        case "string_check" if criterion.get("operation") == "neq":
            return criterion | {"operation": "ne"}
        case "python" | "multi" | "text_similarity" if criterion.get("pass_threshold") is None:
            return criterion | {"pass_threshold": _DEFAULT_THRESHOLD}
    return criterion


def evaluators_of(criteria: list[Fields], *, has_target: bool) -> dict[str, Entry | str | None]:
    entries: dict[str, Entry | str | None] = {}
    for each in criteria:
        with blaming(f'The criterion "{each["id"]}"'):
            is_foundry = each.get("type") == FOUNDRY
            entries[each["id"]] = _foundry(each, has_target) if is_foundry else grader_entry(each)
    return entries


def grader_entry(grader: Fields) -> Entry:
    if "type" not in grader:
        raise InputError('A grader needs a "type", such as string_check.')
    _refuse(grader, [key for key in _NO_OPTIONS if key != "type"])
    entry = {key: value for key, value in grader.items() if key != "id"}
    if isinstance(parts := entry.get("graders"), list):  # the formula then calls them by name
        entry["graders"] = {str(part.get("name")): part for part in read(parts, list[Fields])}
        if len(entry["graders"]) < len(parts):
            raise InputError("Each grader in the list of graders needs a name of its own.")
    return entry


def _refuse(given: Fields, keys: Iterable[str]) -> None:
    for key in keys:
        if key in given:
            raise InputError(f'"{key}" cannot be set here.')


def _foundry(criterion: Fields, has_target: bool) -> Entry:
    given = read(criterion, _Foundry, FOUNDRY)
    parameters = given.initialization_parameters or {}
    _refuse(parameters, _NO_OPTIONS)
    options = {_OPTION_NAMES.get(k, k): v for k, v in parameters.items() if v is not None}
    options.pop("is_reasoning_model", None)  # the operator's connection says so
    use = given.evaluator_name
    if use.startswith(_BUILT_IN):
        use = _keyword(use.removeprefix(_BUILT_IN))
        if not takes_judge(evaluator_class(use)):
            options.pop("judge", None)
    elif given.evaluator_version not in (None, "", "latest"):
        use = f"{use}@{given.evaluator_version}"
    mapping = {key: _source(value, has_target) for key, value in (given.data_mapping or {}).items()}
    if use == "task_navigation_efficiency" and "actions" in mapping:
        mapping.setdefault("response", mapping["actions"])  # or a column of that name would count
    return {**options, "use": use, "map": mapping}


def _keyword(name: str) -> str:
    if not is_keyword(name):
        hint = did_you_mean(name, keywords()) or f" There are: {', '.join(keywords())}."
        raise InputError(f'This server has no evaluator "{_BUILT_IN}{name}".{hint}')
    return built_in_named(name) or name


def _source(value: object, has_target: bool) -> object:
    """A value of data_mapping, as a value of a definition's map."""
    paths = ItemTemplate(value).paths if isinstance(value, str) else ()
    if not paths:
        return {"literal": value}
    text = str(value).strip()
    namespace, _, path = paths[0].partition(".")
    if len(paths) > 1 or not path or not (text.startswith("{{") and text.endswith("}}")):
        raise InputError(
            f'data_mapping has "{text[:200]}". Give one field, such as {{{{item.query}}}}, '
            "with nothing around it."
        )
    if namespace == "item":
        return f"${{data.{path}}}"
    if has_target:
        return f"${{target.{_TARGET_OUTPUTS.get(path, path)}}}"
    return f"${{data.sample.{path}}}"
