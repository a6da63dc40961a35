"""Reading a posted form."""

from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException

from gradewell._core.values import whole_text
from gradewell._server.sessions import cookie_name, is_same_secret

_MOST_FIELDS = 5000
_MOST_FIELD_BYTES = 8 * 2**20


class Form:
    def __init__(self, data: FormData) -> None:
        self.data = data

    def text(self, name: str) -> str:
        """Empty if it was not sent."""
        return next(reversed(self.texts(name)), "")

    def texts(self, name: str) -> list[str]:
        """As typed: a browser sends each line's end as CRLF."""
        values = (each for each in self.data.getlist(name) if isinstance(each, str))
        return [whole_text(value).replace("\r\n", "\n") for value in values]


async def _form(request: Request) -> Form:
    limits = {"max_files": 1, "max_fields": _MOST_FIELDS, "max_part_size": _MOST_FIELD_BYTES}
    return Form(await request.form(**limits))


Posted = Annotated[Form, Depends(_form)]


async def refuse_forgeries(request: Request) -> None:
    """Only a page of ours knows the token in the cookie. `access` checks the origin besides."""
    if request.method in ("GET", "HEAD"):
        return
    token = request.cookies.get(cookie_name(request, "csrf"))
    if not token or not is_same_secret((await _form(request)).text("csrf_token"), token):
        raise HTTPException(403, "That form has expired. Go back, reload the page and try again.")
