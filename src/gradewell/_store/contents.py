"""Knowing a row again in another run, by hashes of what a person who labels it sees."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, Self

import msgspec
from msgspec import Struct

from gradewell._core.outputs.keys import mean_keys
from gradewell._core.scores import Metric
from gradewell._core.spec import TARGET, Place, RunSpec, StepSpec
from gradewell._core.values import Fields, as_text, digest, whole_text
from gradewell._data.input_names import (
    NEVER_FROM_TARGET,
    ONLY_FROM_TARGET,
    RETRIEVED,
    SPELLINGS,
    known_columns,
    spellings_of,
)
from gradewell._data.mapping import overlay, parse_reference
from gradewell._data.namespaces import BARE_OUTPUT, TEXT, item_of
from gradewell._data.paths import MISSING, find_name, look_up, value_at
from gradewell._store.results import StoredRow

_MAIN_INPUTS = ("query", "response", "context", "conversation", "tool_calls")
_OUTPUT_NAMES = {"response": (TEXT, BARE_OUTPUT), "context": RETRIEVED}
_ROLES = {name: role for role in _MAIN_INPUTS for name in SPELLINGS.get(role, ())}
# Names that say nothing of what a metric measures.
_NAMELESS = (
    "score",
    "output",
    "value",
    "result",
    "label",
    "passed",
    "pass",
    "grade",
    "rating",
    "verdict",
)
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|index|line_number))$|[a-z]I[dD]$")


class Content(Struct, frozen=True, array_like=True, gc=False):
    """What one row holds. Stored labels rest on these hashes, so a change needs a migration."""

    main: str  # of the main inputs together
    others: tuple[tuple[str, str], ...]  # of each further input of the evaluator, by name
    is_scored: bool


class Subject(Struct, frozen=True):
    """What a metric measures, whichever judge or rubric scores it."""

    name: str
    scorer: str  # a hash of the evaluator and the metric, which knows both again under a new name
    scale: tuple[float | None, float | None, bool]  # its ends, and whether lower is better

    def is_like(self, other: "Subject") -> bool:
        return self.name == other.name or self.scorer == other.scorer


class Contents(Struct):
    """A run's rows by position, as they are for one metric."""

    subject: Subject
    rows: list[Content]

    @classmethod
    def of(cls, spec: RunSpec, key: str, rows: Iterable[StoredRow]) -> Self:
        """`key` is the metric's in the run's summary. Of repeats, the first scored one counts."""
        step, name = _step_and_name(spec, key)
        reader = _Reader(spec, step)

        @cache
        def is_wanted(metric: str) -> bool:
            declared = next((each for each in step.metrics if each.name == metric), None)
            return name in mean_keys(declared or Metric.undeclared(metric))

        def content(row: StoredRow) -> Content:
            scored = [
                outcomes
                for outcomes in row.outcomes
                if step.name in outcomes
                for score in outcomes[step.name].scores
                if score.value is not None and is_wanted(score.metric)
            ]
            target = (scored or row.outcomes)[0].get(TARGET)
            hashes = reader.hashes(row.fields, (target and target.output) or {})
            return Content(*hashes, is_scored=bool(scored))

        return cls(subject_of(spec, key), list(map(content, rows)))

    def packed(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        return msgspec.msgpack.decode(zlib.decompress(packed), type=cls)


def subject_of(spec: RunSpec, key: str) -> Subject:
    step, name = _step_and_name(spec, key)
    metric = next((each for each in step.metrics if name in mean_keys(each)), Metric(name))
    return Subject(
        step.name if name in _NAMELESS else name,
        digest([step.fingerprint or step.name, name]),
        (metric.low, metric.high, metric.higher_is_better is False),
    )


def _step_and_name(spec: RunSpec, key: str) -> tuple[StepSpec, str]:
    steps = [step for step in spec.evaluators if key.startswith(f"{step.name}.")]
    step = max(steps, key=lambda each: len(each.name), default=spec.evaluators[0])
    return step, whole_text(key).removeprefix(f"{step.name}.")


class _Reader:
    """The main inputs always count. So do the evaluator's others or, if unknown, all but ids."""

    def __init__(self, spec: RunSpec, step: StepSpec) -> None:
        self._has_target, self._reads = spec.target is not None, step.reads
        mapping = overlay(spec.mappings.get("default", {}), spec.mappings.get(step.name, {}))
        self._mapping = {_role(name): value for name, value in mapping.items()}

    def hashes(self, fields: Fields, output: Fields) -> tuple[str, tuple[tuple[str, str], ...]]:
        main = {role: _plain(self._input(role, fields, output)) for role in _MAIN_INPUTS}
        if self._has_target and main["response"] is None:
            main["response"] = output or None
        others = {
            role: value
            for name, given in self._others(fields, output).items()
            if (value := _plain(given)) != main.get(role := _role(name), MISSING)
        }
        if not others and not any(main.values()):  # or it would be the same as any row
            return _hash([fields, output]), ()
        return _hash(main), tuple(sorted((name, _hash(value)) for name, value in others.items()))

    def _others(self, fields: Fields, output: Fields) -> Fields:
        if self._reads is not None:
            return {name: _value(place, fields, output) for name, place in self._reads.items()}
        # A main input's own column may be one that the target or a mapping replaces.
        every = {
            name: value
            for name, value in (item_of(fields) | output).items()
            if name not in _MAIN_INPUTS and not _ID.search(name)
        }
        named = {name: self._input(name, fields, output) for name in self._mapping}
        if (truth := self._input("ground_truth", fields, output)) is not MISSING:
            named["ground_truth"] = truth
        return every | named

    def _input(self, role: str, fields: Fields, output: Fields) -> Any:
        is_only_made = self._has_target and role in ONLY_FROM_TARGET
        if role not in self._mapping:
            if role not in NEVER_FROM_TARGET and (name := _name_for(role, tuple(output), True)):
                return output[name]
            item = {} if is_only_made else item_of(fields)
            name = _name_for(role, tuple(item), False)
            return item[name] if name else MISSING
        if (reference := parse_reference(self._mapping[role])) is None:
            return self._mapping[role]
        origin, path = reference
        places = [(output, path)] if origin != "data" else []
        if origin == "target" and not self._has_target:  # the data is an earlier run's result
            places.append((fields, f"outputs.{path}"))
        elif origin == "data" or (origin == "row" and not is_only_made):
            places += [(fields, prefix + path) for prefix in ("", "item.", "inputs.")]
        return next((v for place in places if (v := look_up(*place)) is not MISSING), MISSING)


@lru_cache(maxsize=256)  # since most rows have the same names
def _name_for(role: str, names: tuple[str, ...], are_outputs: bool) -> str | None:
    others = _OUTPUT_NAMES.get(role, ()) if are_outputs else known_columns(role)
    return next(filter(None, (find_name(n, names) for n in (*spellings_of(role), *others))), None)


def _role(name: str) -> str:
    name = name.removeprefix("item.")
    return "response" if name == f"sample.{TEXT}" else _ROLES.get(name, name)


def _value(place: Place, fields: Fields, output: Fields) -> Any:
    made = (look_up(output, path) for path in place.outputs if output)
    if (value := next((each for each in made if each is not MISSING), MISSING)) is not MISSING:
        return value
    return value_at(fields, place.column) if place.column else MISSING


def _plain(value: Any) -> Any:
    """The same from a spreadsheet as from JSON."""
    if value is MISSING or value is None or value == "":
        return None
    return value if isinstance(value, dict | list) else as_text(value).replace("\r\n", "\n")


def _hash(value: Any) -> str:
    return digest(value)[:20]


class RowFinder:
    """Finds the rows of one run that are the same as a row of another.

    The main inputs must be equal, and so must the others, though one row may have more of them.
    """

    def __init__(self, rows: Sequence[Content]) -> None:
        self._rows = rows
        self._by_names: dict[frozenset[str], list[int]] = {}
        for position, row in enumerate(rows):
            self._by_names.setdefault(_names(row), []).append(position)
        self._index = cache(self._make_index)

    def _make_index(
        self, names: frozenset[str], shared: frozenset[str]
    ) -> dict[tuple[object, ...], list[int]]:
        index: dict[tuple[object, ...], list[int]] = {}
        for position in self._by_names[names]:
            index.setdefault(_part(self._rows[position], shared), []).append(position)
        return index

    def copies(self, row: Content) -> Iterator[int]:
        theirs = _names(row)
        for ours in self._by_names:
            if ours <= theirs or theirs <= ours:
                shared = ours & theirs
                yield from self._index(ours, shared).get(_part(row, shared), ())

    def has(self, row: Content) -> bool:
        return next(self.copies(row), None) is not None

    def pair(self, theirs: Sequence[Content], positions: Iterable[int]) -> dict[int, int]:
        """A row here for each of these of theirs that has one. No row is given out twice."""
        wanted: dict[Content, list[int]] = {}
        for position in sorted(positions):
            wanted.setdefault(theirs[position], []).append(position)
        pairs: dict[int, int] = {}
        taken: set[int] = set()
        for row, sources in wanted.items():
            free = dict.fromkeys(at for at in self.copies(row) if at not in taken)
            found = {at: at for at in sources if at in free}  # a rerun has each where it was
            left = (at for at in free if at not in found)
            moved = dict(zip((at for at in sources if at not in found), left, strict=False))
            pairs |= found | moved
            taken.update(found, moved.values())
        return pairs

    def missed_by_a_draw(self, theirs: Sequence[Content]) -> int:
        """How many scored rows here had no equal chance in a draw from their scored rows."""
        drawn_from = Counter(row for row in theirs if row.is_scored)
        chances: Counter[int] = Counter()
        sizes: dict[int, int] = {}
        for row, count in drawn_from.items():
            copies = [at for at in self.copies(row) if self._rows[at].is_scored]
            chances.update(dict.fromkeys(copies, count))
            sizes |= dict.fromkeys(copies, len(copies))
        fair = {at for at, count in chances.items() if count == sizes[at]}
        return sum(row.is_scored for row in self._rows) - len(fair)


def _names(row: Content) -> frozenset[str]:
    return frozenset(name for name, _ in row.others)


def _part(row: Content, names: frozenset[str]) -> tuple[object, ...]:
    return row.main, *(each for each in row.others if each[0] in names)
