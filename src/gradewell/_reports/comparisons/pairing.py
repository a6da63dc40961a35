"""Which row of one run is which row of another. What the app produced never decides that."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence

from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, as_text
from gradewell._data.input_names import guess_roles, spellings_of
from gradewell._data.paths import Path
from gradewell._reports.comparisons.comparison import POSITION, Pairing
from gradewell._reports.rows.excerpts import mapped_to, users_words
from gradewell._reports.run import Naming, ScoredRun, names_in, value_in

_QUERY = "the query"

Names = list[list[str]]  # for each run, one for each row


def pair_rows(baseline: ScoredRun, candidate: ScoredRun, id_column: str | None = None) -> Pairing:
    """By the id column that was named. Or else by `id` if the questions agree, or by those."""
    runs = baseline, candidate
    ids, (by, asked) = _ids(runs, id_column), _questions(runs)
    if ids:
        pairing = _match(f'the column "{id_column or "id"}"', *_picked_first(runs, ids))
        count = 0
        if asked and not (
            ids[0] is ids[1] and asked[0] is asked[1] and not any(run.where for run in runs)
        ):
            count = sum(asked[0][i] != asked[1][j] for i, j in pairing.pairs)
        # An id that nobody named may be a mere row number, which a deleted row shifts.
        if pairing.size and (id_column or not count):
            return structs.replace(pairing, other_questions=count)
        if count and _is_attack(runs, pairing):
            return pairing
        by = pairing.by if id_column else by
    if asked and not id_column:
        # Rows that ask the same are told apart by their ids, as far as those go.
        both = [list(map("{}\0{}".format, *each)) for each in zip(asked, ids or [], strict=False)]
        if (pairing := _match(by, *_picked_first(runs, both, asked))).size:
            return pairing
    if id_column or (asked and (by == _QUERY or ids)):
        raise InputError(
            f"The runs have no row in common, going by {by}. "
            "Compare runs of the same questions, or name a column to pair them by."
        )
    return _by_position(runs)


def pair_probes(baseline: ScoredRun, attacked: ScoredRun) -> Pairing:
    """Never by the question, which an injection changes."""
    runs = baseline, attacked
    for run in runs:
        run.require_every_row("be compared")
    if (ids := _ids(runs, None)) and (pairing := _match('the column "id"', ids)).size:
        return pairing
    sizes = [run.spec.data.rows for run in runs]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"The runs have {sizes[0]:,} and {sizes[1]:,} rows and no ids in common, so they "
            'cannot be paired. Give each probe the same "id" in both.'
        )
    return _by_position(runs)


def _ids(runs: Sequence[ScoredRun], id_column: str | None) -> Names | None:
    if id_column:
        return names_in(runs, (_cell(run.require_column(id_column, "to pair by")) for run in runs))
    paths = [path for run in runs if (path := run.find_column("id") or run.find_column("item.id"))]
    if len(paths) < len(runs):
        return None
    ids = names_in(runs, map(_cell, paths))
    return ids if all(map(all, ids)) else None


def _questions(runs: Sequence[ScoredRun]) -> tuple[str, Names | None]:
    """In words where the rows' questions are, and what they ask."""
    # An older file does not say which column was mapped to the query, but the other run may.
    asked = [list(_asked_in(run, run)) or list(_asked_in(run, *runs)) for run in runs]
    by = _QUERY
    if not all(asked):
        guessed = [guess_roles(r.spec.data.columns, has_responses=True).get("query") for r in runs]
        by, asked = f'the column "{guessed[1]}"', [[(name,)] if name else [] for name in guessed]
    if not all(asked):
        return by, None
    names = names_in(runs, map(_what_was_asked, asked))
    return by, names if all(map(any if by == _QUERY else all, names)) else None


def _is_attack(runs: Sequence[ScoredRun], pairing: Pairing) -> bool:
    """Whether harm is measured, and each question is the baseline's with an injection round it."""
    if not any(each.metric.defect_at is not None for each in runs[1].measures):
        return False
    old, new = (
        list(map(_what_was_asked(list(_asked_in(run, *runs))).name_of, run.data())) for run in runs
    )
    return all(old[i] and (old[i] or "") in (new[j] or "") for i, j in pairing.pairs)


def _by_position(runs: Sequence[ScoredRun]) -> Pairing:
    names = [[""] * run.spec.data.rows for run in runs]
    for own, positions in zip(names, _picked_by_both(runs), strict=True):
        for number, position in enumerate(sorted(positions)):
            own[position] = str(number)
    return _match(POSITION, names)


def _picked_by_both(runs: Sequence[ScoredRun]) -> list[Collection[int]]:
    """In each run, the rows that the other's `where` would not have left out."""
    return [run.may_meet(other.where) for run, other in zip(runs, runs[::-1], strict=True)]


def _picked_first(runs: Sequence[ScoredRun], *ways: Names) -> list[Names]:
    """A question may be asked once for each tier, and a run of one tier must pair with that one."""
    given = list(filter(None, ways))
    if not any(run.where for run in runs):
        return given
    picked = _picked_by_both(runs)

    def only_picked(names: list[str], positions: Collection[int]) -> list[str]:
        return [name if at in positions else "" for at, name in enumerate(names)]

    return [list(map(only_picked, way, picked)) for way in given] + given


def _match(by: str, *ways: Names) -> Pairing:
    """Each way of naming rows pairs those that are left. Rows of one name pair in order."""
    before, after = ways[0]
    if before == after and all(before):  # as with two runs of one dataset
        return Pairing(by, range(len(before)), range(len(before)), [], [])
    partners: dict[int, int] = {}  # by the position in the candidate
    unmatched = dict.fromkeys(range(len(before)))
    for before, after in ways:
        free: dict[str, deque[int]] = defaultdict(deque)
        for position in unmatched:
            free[before[position]].append(position)
        for position, name in enumerate(after):
            if position not in partners and name and free[name]:
                partners[position] = free[name].popleft()
                del unmatched[partners[position]]
    paired, added = sorted(partners), [p for p in range(len(after)) if p not in partners]
    return Pairing(by, [partners[p] for p in paired], paired, list(unmatched), added)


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
        return next((text for path in paths if (text := users_words(value_in(row, path)))), "")

    return Naming(("query", *paths), identify)
