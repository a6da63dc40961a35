"""The edge between typed rows and a result's flat keys, `inputs.x` and `outputs.e.m`.

A result also describes its run, so that parsing it gives the table that it was written from. One
that the Azure SDK or release 0.1 wrote does not, and its metrics are told from its keys.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from gradewell._core.errors import InputError

# The names of a run's figures are spelled as a row's keys are, so they are handed on from here.
from gradewell._core.outputs.keys import (
    CUT_OFF,
    PER_TURN,
    blocked_key as blocked_key,
    defect_key as defect_key,
    is_named_by_user as is_named_by_user,
    mean_keys as mean_keys,
    passed_keys as passed_keys,
    repeat_keys as repeat_keys,
)
from gradewell._core.outputs.reading import declared_score, metrics_behind, undeclared_scores
from gradewell._core.outputs.writing import flat_outputs, passes_all as passes_all
from gradewell._core.scores import Failure, Metric, Outcome, Usage
from gradewell._core.spec import HASHED, TARGET, DataSpec, RunSpec, RunStatus, StepSpec
from gradewell._core.values import Fields
from gradewell._data.input_names import holds_conversations
from gradewell._data.paths import leaves
from gradewell._store.results import StoredRow

INPUTS, OUTPUTS = "inputs.", "outputs."
DESCRIPTION = "run"  # its key in a result

_LINE_NUMBER = "line_number"
_DRAWN = "drawn"  # only in the rows of a run that stopped early
_TURNS = f"{PER_TURN}."
_MOST_NESTED_KEYS = 100  # in one column, past which only the common ones get columns too
_COMMON = 0.1  # as a share of the rows
_PENDING = "pending: the run stopped before this row"

_Amounts = list[Annotated[float, Meta(ge=0)] | None]


class Spent(Struct, frozen=True, omit_defaults=True):
    """What each answer took, in the order of the run's rows and repeats. Empty if none is known.

    It is kept out of a result's rows, so that the same answers always give the same rows.
    """

    latency: _Amounts = []
    first_text_seconds: _Amounts = []
    tokens: _Amounts = []
    cost: _Amounts = []

    def added_to(self, outcome: Outcome, cell: int) -> Outcome:
        seconds, first_text, tokens, cost = (
            each[cell] if 0 <= cell < len(each) else None for each in structs.astuple(self)
        )
        usage = Usage(1, 0, round(tokens or 0), 0, cost) if tokens or cost is not None else None
        return structs.replace(outcome, seconds=seconds, first_text_seconds=first_text, usage=usage)


class Description(Struct, frozen=True, omit_defaults=True):
    """What a result says of its run: all that a verdict needs besides the rows."""

    status: RunStatus
    spec: RunSpec
    undeclared: dict[str, list[str]] = {}  # by evaluator, the metrics that were found in its rows
    aggregates: dict[str, Fields] = {}  # by evaluator
    spent: Spent | None = None  # by the target

    def shareable(self) -> "Description":
        """Without addresses, paths, prompts or fixed texts, since a result is passed around."""
        spec = self.spec

        def bare(step: StepSpec) -> StepSpec:
            hashed = {HASHED: step.settings}
            return StepSpec(step.name, step.fingerprint, hashed, step.wiring, metrics=step.metrics)

        shared = RunSpec(
            data=structs.replace(spec.data, label=PurePath(spec.data.label).name, path=None),
            evaluators=list(map(bare, spec.evaluators)),
            target=spec.target and bare(spec.target),
            mappings={
                owner: {k: v for k, v in mapping.items() if str(v).strip().startswith("${")}
                for owner, mapping in spec.mappings.items()
            },
            repeats=spec.repeats,
            cluster_by=spec.cluster_by,
            has_mixed_targets=spec.has_mixed_targets,
            early_stop=spec.early_stop,
        )
        return structs.replace(self, spec=shared)


def prefix_of(step: str) -> str:
    """How the keys of a step's outputs begin."""
    return OUTPUTS if step == TARGET else f"{OUTPUTS}{step}."


def output_keys(step: StepSpec, outcome: Outcome) -> dict[str, None]:
    """The keys of an outcome that every row is to have. Only rows that failed have an error."""
    keys = dict.fromkeys(flat_outputs(step.metrics, outcome, step.name))
    if outcome.first_failure:
        del keys["error"]
    return keys


def _nested(fields: Fields) -> Iterator[tuple[str, str, Any]]:
    """Each value inside a row's dicts, with its column and its flat key."""
    for column, value in fields.items():
        if isinstance(value, dict):
            for path, leaf in leaves(value, (column,)):
                yield column, INPUTS + ".".join(map(str, path)), leaf


def common_keys(spec: RunSpec, data: Iterable[Fields]) -> dict[str, set[str]]:
    """For each column in which rows bring keys of their own, the flat keys that many share.

    With `"qrels": {"doc-17": 1}`, a column for each id would grow a table as its rows squared.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for fields in () if holds_conversations(spec.data.columns) else data:
        for column, key, _ in _nested(fields):
            counts[column][key] += 1
    return {
        column: {key for key, rows in keys.items() if rows >= _COMMON * spec.data.rows}
        for column, keys in counts.items()
        if len(keys) > _MOST_NESTED_KEYS
    }


def flat_rows(
    spec: RunSpec,
    keys: Mapping[str, Sequence[str]],
    common: Callable[[], Mapping[str, set[str]]],
    rows: Iterable[StoredRow],
) -> Iterator[Fields]:
    """A flat dict for each row and repeat.

    `keys` are those of each step's outputs, in any row. `common` gives the `common_keys`, which
    take a pass over the data, and is asked only if a row has nested values.
    """
    columns = [(column, INPUTS + column) for column in spec.data.columns]
    flattens = not holds_conversations(spec.data.columns)
    steps = [
        (step, prefix, [(key, prefix + key) for key in keys[step.name]])
        for step in spec.steps
        for prefix in [prefix_of(step.name)]
    ]
    for stored in rows:
        fields = stored.fields
        inputs = {key: fields.get(column) for column, key in columns}
        for column, key, value in _nested(fields) if flattens else ():
            if (kept := common().get(column)) is None or key in kept:
                inputs.setdefault(key, value)
        if spec.target:
            inputs.setdefault(INPUTS + _LINE_NUMBER, stored.position)
        for repeat, outcomes in enumerate(stored.outcomes):
            row = {**inputs, "repeat": repeat} if spec.repeats > 1 else inputs
            if spec.early_stop:
                row[_DRAWN] = len(outcomes) == len(steps)
            for step, prefix, named in steps:
                outcome = outcomes.get(step.name)
                outputs = flat_outputs(step.metrics, outcome, step.name) if outcome else {}
                for key, column in named:
                    row[column] = outputs.get(key)
                if "error" in outputs or (outcome is None and not spec.early_stop):
                    row[f"{prefix}error"] = outputs.get("error", _PENDING)
            yield row


def description_in(result: Mapping[str, Any], label: str) -> Description | None:
    try:
        described: Description | None = msgspec.convert(result.get(DESCRIPTION), Description | None)
    except (msgspec.ValidationError, OverflowError) as error:
        raise InputError(
            f'{label} has a damaged "{DESCRIPTION}": {error}. Export it again.'
        ) from None
    return described


def settings_shown(rows: Sequence[Fields], step: str) -> dict[str, set[object]]:
    """The judges and pass lines that a step's outputs name, which is all that an old file tells.

    They also show when a provider has swapped the model.
    """
    shown: dict[str, set[object]] = {"judge": set(), "pass line": set()}
    for key, value in _cells(rows, prefix_of(step), ("_threshold", "_properties")):
        if key.endswith("_threshold") and isinstance(value, int | float):
            shown["pass line"].add(value)
        elif key.endswith("_properties") and isinstance(value, dict) and value.get("model"):
            shown["judge"].add(str(value["model"]))
    return shown


def shows_turns(rows: Sequence[Fields], step: str) -> bool:
    """Whether a step scored a conversation of several turns in any of these rows."""
    cells = _cells(rows, prefix_of(step) + _TURNS, ("",))
    return any(isinstance(turns, list) and len(turns) > 1 for _, turns in cells)


def _cells(rows: Sequence[Fields], prefix: str, ends: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    keys = [key for key in set().union(*rows) if key.startswith(prefix) and key.endswith(ends)]
    return ((key, row[key]) for key in keys for row in rows if key in row)


class ParsedResult:
    """A result's rows, each typed when it is asked for."""

    def __init__(
        self, result: Mapping[str, Any], label: str, described: Description | None
    ) -> None:
        self.flat: list[list[Fields]] = []  # for each row of the data, its repeats
        for row in result["rows"]:
            if not self.flat or not row.get("repeat"):
                self.flat.append([])
            self.flat[-1].append(row)
        self._keys = list(dict.fromkeys(key for row in result["rows"] for key in row))
        self._is_azures = result.get("run_id") is None
        described = described or self._guess(result, label)
        self._as_run = described.spec
        # As they are now, since rows may have been taken out.
        data = structs.replace(described.spec.data, rows=len(self.flat))
        spec = structs.replace(described.spec, data=data, repeats=max(map(len, self.flat)))
        self.description = structs.replace(described, spec=spec)
        names = [step.name for step in spec.evaluators]
        self._step_keys = {step.name: self._keys_of(step.name, names) for step in spec.steps}
        # What a step's scores tell is not kept again as its output.
        self._told = {
            step.name: {PER_TURN, *output_keys(step, Outcome())} if step.metrics else set()
            for step in spec.steps
        }

    def fields(self, position: int) -> Fields:
        row = self.flat[position][0]
        return {name: row.get(INPUTS + name) for name in self.description.spec.data.columns}

    def row(self, position: int) -> StoredRow:
        spec = self.description.spec
        repeats = [
            {step.name: done for step in spec.steps if (done := self._outcome(step, row))}
            for row in self.flat[position]
        ]
        if spent := self.description.spent:
            for row, outcomes in zip(self.flat[position], repeats, strict=True):
                if TARGET in outcomes and (cell := self._cell(position, row)) is not None:
                    outcomes[TARGET] = spent.added_to(outcomes[TARGET], cell)
        repeats += [{} for _ in range(spec.repeats - len(repeats))]
        return StoredRow(position, msgspec.json.encode(self.fields(position)).decode(), repeats)

    def _cell(self, position: int, row: Fields) -> int | None:
        """Where a row and repeat stood in the run, even if rows were since sorted or taken out."""
        spec, repeat = self._as_run, row.get("repeat", 0)
        is_numbered = _LINE_NUMBER not in spec.data.columns and not spec.data.part
        line = row.get(INPUTS + _LINE_NUMBER) if is_numbered else None
        if line is None and len(self.flat) == spec.data.rows:
            line = position
        is_known = isinstance(line, int) and isinstance(repeat, int)
        return int(line or 0) * spec.repeats + repeat if is_known else None

    def _keys_of(self, step: str, evaluators: Sequence[str]) -> dict[str, str]:
        """Each of a step's own keys, with its key in a row."""
        prefix = prefix_of(step)
        others = tuple(map(prefix_of, evaluators)) if step == TARGET else ()
        own = (key for key in self._keys if key.startswith(prefix) and not key.startswith(others))
        return {key.removeprefix(prefix): key for key in own}

    def _outcome(self, step: StepSpec, row: Fields) -> Outcome | None:
        keys = self._step_keys[step.name].items()
        outputs = {key: value for key, column in keys if (value := row.get(column)) is not None}
        if turns := [key for key in outputs if key.startswith(_TURNS)]:
            outputs[PER_TURN] = {key.removeprefix(_TURNS): outputs.pop(key) for key in turns}
        if self._is_azures and not outputs:  # which is all that the SDK says of a failed row
            outputs["error"] = "The file has no result for it."
        if outputs.get("error") == _PENDING or (row.get(_DRAWN) is False and not outputs):
            return None
        if failure := Failure.returned_in(outputs):
            del outputs["error"]
        scores = [declared_score(metric, outputs, failure) for metric in step.metrics]
        scores += undeclared_scores(self.description.undeclared.get(step.name, ()), outputs)
        cut_off = step.name == TARGET and outputs.get(CUT_OFF) is True and outputs.pop(CUT_OFF)
        output = {key: value for key, value in outputs.items() if key not in self._told[step.name]}
        failure = None if any(score.failure for score in scores) else failure
        return Outcome(scores, output or None, failure, cut_off=cut_off)

    def _guess(self, result: Mapping[str, Any], label: str) -> Description:
        rows = result["rows"]
        outputs = [key.removeprefix(OUTPUTS) for key in self._keys if key.startswith(OUTPUTS)]
        # An evaluator that failed on every row has no metrics, only errors.
        named = [*result["metrics"], *(key for key in outputs if key.endswith(".error"))]
        names = dict.fromkeys(key.rpartition(".")[0] for key in named)
        names = {name: None for name in names if any(k.startswith(f"{name}.") for k in outputs)}
        evaluators, undeclared = [], {}
        for name in names:
            keys = self._keys_of(name, ()).items()
            metrics = metrics_behind([{key: row.get(full) for key, full in keys} for row in rows])
            declared = tuple(each for each in metrics if each != Metric.undeclared(each.name))
            evaluators.append(StepSpec(name, "", {}, "", metrics=declared))
            undeclared[name] = [each.name for each in metrics if each not in declared]
        target = StepSpec(TARGET, "", {}, "") if any("." not in key for key in outputs) else None
        inputs = [key for key in self._keys if key.startswith(INPUTS)]
        nested = tuple(f"{key}." for key in inputs if isinstance(rows[0].get(key), dict))
        columns = [key.removeprefix(INPUTS) for key in inputs if not key.startswith(nested)]
        columns = [name for name in columns if not target or name != _LINE_NUMBER]
        spec = RunSpec(DataSpec(label, "", len(rows), columns), evaluators, target)
        return Description("completed", spec, undeclared)
