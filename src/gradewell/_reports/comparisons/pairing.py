"""Which row of one run is which row of another. What the app produced never decides that."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of, user_turns
from gradewell._data.input_names import guess_roles, spellings_of
from gradewell._data.paths import Path
from gradewell._reports.comparisons.comparison import POSITION, Pairing
from gradewell._reports.rows.excerpts import mapped_to
from gradewell._reports.run import Naming, ScoredRun, value_in

_QUERY = "the query"


class _Way(NamedTuple):
    """One way to recognise a row, in the baseline and in the candidate."""

    by: str
    namings: Sequence[Naming]
    needs_every_row: bool = False


def pair_rows(
    baseline: ScoredRun,
    candidate: ScoredRun,
    id_column: str | None = None,
    *,
    by_query: bool = True,
) -> Pairing:
    """By the surest way that finds a row in common."""
    ways = _ways_to_pair((baseline, candidate), id_column)
    tried = []
    for way in (each for each in ways if by_query or each.needs_every_row):
        before, after = baseline.names(way.namings[0]), candidate.names(way.namings[1])
        if way.needs_every_row and not (all(before) and all(after)):
            continue
        if any(before) and any(after):
            tried.append(way.by)
            if (pairing := _match(way.by, before, after)).pairs:
                return pairing
    if _QUERY in tried or (tried and not ways[0].needs_every_row):
        raise InputError(
            f"The runs have no row in common, going by {' or by '.join(tried)}. "
            "Compare runs of the same questions, or name a column to pair them by."
        )
    return _match(POSITION, *(range(1, run.spec.data.rows + 1) for run in (baseline, candidate)))


def _ways_to_pair(runs: Sequence[ScoredRun], id_column: str | None) -> list[_Way]:
    """The ways that both runs' columns allow, the surest first."""
    if id_column:
        cells = [_cell(run.require_column(id_column, "to pair by")) for run in runs]
        return [_Way(f'the column "{id_column}"', cells)]
    ways = []
    ids = [path for run in runs if (path := run.find_column("id") or run.find_column("item.id"))]
    if len(ids) == len(runs):
        ways.append(_Way('the column "id"', list(map(_cell, ids)), needs_every_row=True))
    # An older file does not say which column was mapped to the query, but the other run may.
    asked = [list(_asked_in(run, run)) or list(_asked_in(run, *runs)) for run in runs]
    guessed = [guess_roles(r.spec.data.columns, has_responses=True).get("query", "") for r in runs]
    if all(asked):
        ways.append(_Way(_QUERY, list(map(_what_was_asked, asked))))
    elif all(guessed):
        namings = [_what_was_asked([(column,)]) for column in guessed]
        ways.append(_Way(f'the column "{guessed[1]}"', namings, needs_every_row=True))
    return ways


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


def _cell(path: Path) -> Naming:
    """As text, so that 7 in JSONL is the same id as 7 in CSV."""

    def identify(row: Fields) -> str | None:
        return None if (value := value_in(row, path)) is None else as_text(value).strip()

    return Naming(("id", path), identify)


def _asked_in(run: ScoredRun, *mapped_by: ScoredRun) -> Iterator[Path]:
    """The data's columns that may hold what the user asked."""
    for role in ("query", "conversation"):
        names = spellings_of(role)
        references = (each for other in mapped_by for each in mapped_to(other.spec, role))
        mapped = [path for origin, path in references if origin != "target"]
        for name in (*mapped, *names, *(f"item.{name}" for name in names)):
            if path := run.find_column(name):
                yield path
                break


def _what_was_asked(paths: list[Path]) -> Naming:
    def identify(row: Fields) -> str:
        return next((text for path in paths if (text := _users_words(value_in(row, path)))), "")

    return Naming(("query", *paths), identify)


def _users_words(value: Any) -> str:
    if not isinstance(value, str) or value.lstrip().startswith(("{", "[")):
        with suppress(RowError):  # if it is no conversation, the whole value is the query
            value = user_turns(value)
    return " ".join(text_of(value).split())
