"""Which row of one run is which row of another. What the app produced never decides that."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Struct

from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of, user_turns
from gradewell._data.input_names import guess_roles, spellings_of
from gradewell._reports.excerpts import mapped_to
from gradewell._reports.scored.run import ScoredRun
from gradewell._reports.scored.stored_rows import Naming


class Pairing(Struct, frozen=True):
    by: str  # in words, such as 'the column "id"'
    pairs: list[tuple[int, int]]  # positions in the baseline and in the candidate
    only_in_baseline: list[int]
    only_in_candidate: list[int]

    @property
    def is_by_position(self) -> bool:
        return self.by == _POSITION


class Way(NamedTuple):
    """One way to recognise a row, in the baseline and in the candidate."""

    by: str
    namings: tuple[Naming, Naming]
    needs_every_row: bool = False


_POSITION = "position"


def ways_to_pair(baseline: ScoredRun, candidate: ScoredRun, id_column: str | None) -> list[Way]:
    """The ways that both runs' columns allow, the surest first."""
    runs = (baseline, candidate)
    if id_column:
        first, second = (_cell(run.require_column(id_column, "to pair by")) for run in runs)
        return [Way(f'the column "{id_column}"', (first, second))]
    ways = []
    if all(ids := [run.column_key("id") or run.column_key("item.id") for run in runs]):
        first, second = (_cell(key or "") for key in ids)
        ways.append(Way('the column "id"', (first, second), needs_every_row=True))
    own = [list(_asked_keys(run)) for run in runs]
    # A file does not say which column was mapped to the query, but the other run may.
    asked = [
        mine or [key for key in theirs if key in map(run.column_key, run.columns)]
        for run, mine, theirs in zip(runs, own, own[::-1], strict=True)
    ]
    if all(asked):
        first, second = map(_what_was_asked, asked)
        ways.append(Way("the query", (first, second)))
    elif all(guessed := [guess_roles(r.columns, has_responses=True).get("query") for r in runs]):
        first, second = (_what_was_asked([f"inputs.{column}"]) for column in guessed)
        ways.append(Way(f'the column "{guessed[1]}"', (first, second), needs_every_row=True))
    return ways


def pair(
    ways: Sequence[Way], baseline: ScoredRun, candidate: ScoredRun, sizes: tuple[int, int]
) -> Pairing:
    """By the first of the ways that finds a row in common."""
    tried = []
    for way in ways:
        before, after = baseline.names(way.namings[0]), candidate.names(way.namings[1])
        if way.needs_every_row and not (all(before) and all(after)):
            continue
        if any(before) and any(after):
            tried.append(way.by)
            if (pairing := _match(way.by, before, after)).pairs:
                return pairing
    if "the query" in tried or (tried and not ways[0].needs_every_row):
        raise InputError(
            f"The runs have no row in common, going by {' or by '.join(tried)}. "
            "Compare runs of the same questions, or name a column to pair them by."
        )
    return _match(_POSITION, range(1, sizes[0] + 1), range(1, sizes[1] + 1))


def _match(by: str, before: Sequence[Hashable], after: Sequence[Hashable]) -> Pairing:
    """Rows with the same identity are paired in their order."""
    if before == after and all(before):  # as with two runs of one dataset
        return Pairing(by, [(position, position) for position in range(len(before))], [], [])
    free: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, identity in enumerate(before):
        free[identity].append(position)
    pairs, unmatched = [], []
    for position, identity in enumerate(after):
        if identity and free[identity]:
            pairs.append((free[identity].popleft(), position))
        else:
            unmatched.append(position)
    return Pairing(by, pairs, sorted(p for left in free.values() for p in left), unmatched)


def _cell(key: str) -> Naming:
    """As text, so that 7 in JSONL is the same id as 7 in CSV."""
    return Naming(
        ("id", key), lambda row: "" if row.get(key) is None else as_text(row[key]).strip()
    )


def _asked_keys(run: ScoredRun) -> Iterator[str]:
    """Keys of the data's columns that may hold what the user asked."""
    for role in ("query", "conversation"):
        names = spellings_of(role)
        paths = [path for origin, path in mapped_to(run.spec, role) if origin != "target"]
        for name in (*paths, *names, *(f"item.{name}" for name in names)):
            if key := run.column_key(name):
                yield key
                break


def _what_was_asked(keys: list[str]) -> Naming:
    def identify(row: Fields) -> str:
        return next((text for key in keys if (text := _users_words(row.get(key)))), "")

    return Naming(("query", *keys), identify)


def _users_words(value: Any) -> str:
    if not isinstance(value, str) or value.lstrip().startswith(("{", "[")):
        with suppress(RowError):  # if it is no conversation, the whole value is the query
            value = user_turns(value)
    return " ".join(text_of(value).split())
