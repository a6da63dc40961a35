"""Holding an eval's rows to its item_schema."""

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._data.schemas import SafeSchema

_SECONDS = 5.0


class ItemSchema(SafeSchema):
    def __init__(self, schema: Fields) -> None:
        super().__init__(schema, "item_schema", seconds=_SECONDS)

    def check(self, item: Fields, place: str) -> None:
        if problem := self.problem_of(item):
            raise InputError(f"{place} does not fit the eval's item_schema: {problem}")
