"""What is noted while data is read: the rows that were skipped, and the encodings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from gradewell._core.errors import InputError

OnBadRow = Callable[[InputError], None]  # if it returns, the reader goes on with the next row
Suffices = Callable[[list[str]], bool]  # whether a table with these columns has all that is needed

_MOST_NAMED = 5


class SkippableError(InputError):
    """A fault that `skip_bad_rows` would have gone past."""


def refuse(error: InputError) -> NoReturn:
    raise error from None


@dataclass
class Reading:
    skips_bad_rows: bool = False
    suffices: Suffices | None = None  # chooses among a workbook's sheets
    bad_rows: int = 0
    problems: list[str] = field(default_factory=list)  # of the first bad rows
    encodings: dict[str, str] = field(default_factory=dict)  # by file, for those not in UTF-8
    other_traces: int = 0  # that gave no row, as they have no call of a model

    def bad_row(self, error: InputError) -> None:
        self.bad_rows += 1
        if not self.skips_bad_rows:
            refuse(SkippableError(*error.args))
        if self.bad_rows <= _MOST_NAMED:
            self.problems.append(str(error))

    def warnings(self) -> list[str]:
        guessed = [
            f"{label} is not UTF-8, and was read as {encoding}. If its letters look wrong, "
            'save it as UTF-8 (in Excel, "CSV UTF-8").'
            for label, encoding in self.encodings.items()
            if not encoding.startswith("UTF")
        ]
        skipped = [f"Skipped {problem}" for problem in self.problems]
        if count := self.other_traces:
            skipped.append(f"Left out {count:,} trace{'s' * (count > 1)} with no call of a model.")
        return guessed[:_MOST_NAMED] + skipped
