"""What the routes share: reading a body, and paging."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Body, Depends, Query, Response
from msgspec import Meta, Struct

from gradewell._core.errors import InputError
from gradewell._core.settings import validated
from gradewell._core.values import Fields, to_json_value
from gradewell._data.readers import limits
from gradewell._server.errors import json_response
from gradewell._store.evals import Cursor

T = TypeVar("T")

Json = Annotated[dict[str, Any], Body()]
Order = Literal["asc", "desc"]
_Key = Annotated[str, Meta(max_length=64)]
_Value = Annotated[str, Meta(max_length=512)]

_MOST_IN_A_PAGE = 1000


class Named(Struct, kw_only=True):
    """What a request may say of any eval or run."""

    name: Annotated[str, Meta(max_length=1000)] | None = None
    metadata: Annotated[dict[_Key, _Value], Meta(max_length=16)] | None = None


def read(body: object, shape: type[T], where: str = "The request") -> T:
    """Fields that the shape lacks are ignored, as newer clients may send them."""
    try:
        strict = to_json_value(body)
    except RecursionError:
        raise InputError(f"{where}: {limits.TOO_DEEP}") from None
    value: T = validated(strict, shape, where)
    return value


def cursor_for(after: str | None, limit: int, order: Order) -> Cursor:
    """A cursor for one entry more than the page holds, which shows whether there are more."""
    return Cursor(after or None, limit + 1, order == "desc")


async def _paging(
    after: str | None = None, limit: Annotated[int, Query(ge=1)] = 20, order: Order = "asc"
) -> Cursor:
    return cursor_for(after, min(limit, _MOST_IN_A_PAGE), order)


Paging = Annotated[Cursor, Depends(_paging)]


def listing(
    found: Iterable[T], cursor: Cursor, describe: Callable[[list[T]], Iterable[Fields]]
) -> Response:
    taken = list(islice(found, cursor.size))
    data = list(describe(taken[: cursor.size - 1]))
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    page = {"object": "list", "data": data, "first_id": first, "last_id": last}
    return json_response(page | {"has_more": len(taken) == cursor.size})


def hosted(what: str, cure: str) -> InputError:
    return InputError(f"{what} depends on a vendor's hosted state, which this server lacks. {cure}")
