"""Templates in a target's request, where `{{x}}` is short for `{{item.x}}`."""

import re
from abc import ABC
from collections.abc import Iterable
from typing import Any

from gradewell._core.errors import InputError, RowError, blaming
from gradewell._core.settings import validated
from gradewell._core.step import Takes
from gradewell._core.values import Fields
from gradewell._data.input_names import spellings_of
from gradewell._data.namespaces import names_read
from gradewell._data.paths import MISSING, look_up
from gradewell._prompts.item_template import ItemTemplate, Piece
from gradewell._targets.base import Target

_BARE_SLOT = re.compile(r"\{\{\s*+(?!item\s*[.\[}]|sample\.)([^\W\d][^{}]*+)\}\}")


class RowTemplate(ItemTemplate):
    """A text with slots for the values of a row. `field` is what errors call it."""

    def __init__(self, text: object, field: str) -> None:
        written = _BARE_SLOT.sub(r"{{item.\1}}", validated(text, str, field))
        with blaming(field):
            super().__init__(written)
        if names_read(self.paths, "sample"):
            raise InputError(f"{field} cannot use sample, which is what the target will answer.")

    def pieces(self, row: Fields) -> list[Piece]:
        for path in self.paths:
            if look_up(row, path) is None:  # or the application would be asked about "null"
                raise RowError("input", f"{path} is null")
        return super().pieces(row)


class TemplatedTarget(Target, ABC):
    def _declare_inputs(self, paths: Iterable[str], required: str | None, *optional: str) -> None:
        """Its inputs are the paths in its templates, and the columns that it reads without one."""
        paths = tuple(dict.fromkeys(paths))
        plain = (required,) if required else ()
        if paths:
            self.takes = Takes("paths")
        self.inputs = paths or plain
        # By these names, the run's default mapping reaches the target too.
        self.optional_inputs = (*sorted(names_read(paths, "item")), *plain, *optional)

    def _row(self, inputs: Fields) -> Fields:
        """Its inputs as templates take them."""
        return inputs if self.takes.form == "paths" else {"item": inputs}


def column(row: Fields, name: str) -> Any:
    """The value under any of a name's spellings, or None."""
    values = (look_up(row["item"], spelling) for spelling in spellings_of(name))
    return next((value for value in values if value is not MISSING), None)
