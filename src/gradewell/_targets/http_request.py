"""From an HTTP target's options and one row to a request whose shape no data can change."""

import re
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from gradewell._core.errors import InputError, RowError
from gradewell._core.secrets import (
    HIDDEN,
    QUERY_PAIR,
    is_ordinary,
    is_secret_header,
    is_secret_in_body,
    is_secret_in_query,
    read_variable,
    remember,
    variable_holding,
    variable_label,
)
from gradewell._core.values import Fields, map_leaves
from gradewell._data.readers.limits import too_deep
from gradewell._models import addresses
from gradewell._models.connection import check_headers
from gradewell._targets.templates import RowTemplate, column

_VARIABLE = re.compile(r"\$\{env:([^{}]*)\}")
_URL = re.compile(r"([^/]*//[^/?#]*)([^?#]*)(\??[^#]*)")
_SLOT = re.compile(r"\$\{env:[^{}]*\}|\{\{.*?\}\}|[;=]")
_SET_BY_US = ("content-length", "transfer-encoding")
_URL_MARKS = "%/?:@!$&'()*+,;=[]"

_quote_value = partial(quote, safe="")


class HttpOptions(Struct, frozen=True, omit_defaults=True):
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH"] = "POST"
    headers: dict[str, str | int] = {}
    api_key_env: str | None = None
    body: Any = None
    output: dict[str, str] = {}
    ca_bundle: str | None = None


@dataclass(frozen=True)
class HttpEndpoint:
    """The parts of a request that are the same for every row."""

    origin: str
    method: str
    ca_bundle: str | None
    path_varies: bool
    path: str = field(repr=False)  # as a template
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @property
    def label(self) -> str:
        return f"The target at {self.origin.partition('//')[2]}"


class RequestTemplate:
    def __init__(self, options: HttpOptions) -> None:
        self._secrets: list[str] = []
        self.spells_a_secret = False  # so `shown` is not enough to build it again
        self.paths: list[str] = []  # that its templates read
        _check(options)
        origin, path, query = _split(options.url.strip())
        self.shown = msgspec.structs.replace(
            options,
            url=QUERY_PAIR.sub(self._shown_pair, options.url),
            headers={
                name: self._shown(
                    value, is_secret_header(name) or is_secret_in_body(name, str(value))
                )
                for name, value in options.headers.items()
            },
            body=self._shown_body(options.body),
        )
        self._path = self._template(self._resolved(path + query, in_url=True), "url")
        self._body = map_leaves(options.body, self._compiled)
        self.has_default_body = options.body is None and options.method != "GET"
        if not self.paths and not self.has_default_body:
            raise InputError(
                "The HTTP target names no column, so every row would be asked the same. "
                "Put one in its url or body, as in {{query}}."
            )
        headers = self._headers(options)
        self.endpoint = HttpEndpoint(
            origin=origin,
            method=options.method,
            ca_bundle=options.ca_bundle,
            path_varies="{{" in path,
            path=path + query,
            headers=tuple(headers.items()),
            secrets=tuple(self._secrets),
        )

    def path(self, row: Fields) -> str:
        """A row's path and query, percent-encoded."""
        pieces = (_quote_value(p.text) if p.is_data else p.text for p in self._path.pieces(row))
        path = quote("".join(pieces), safe=_URL_MARKS)
        if {".", ".."} & set(path.partition("?")[0].split("/")):
            raise RowError("input", 'the URL has "." or ".." in its path, which leads elsewhere')
        return path

    def body(self, row: Fields) -> bytes | None:
        body = _default_body(row) if self.has_default_body else _filled(self._body, row)
        return None if body is None else msgspec.json.encode(body)

    def _template(self, text: str, where: str) -> RowTemplate:
        template = RowTemplate(text, where)
        self.paths += template.paths
        return template

    def _compiled(self, leaf: Any) -> Any:
        return self._template(self._resolved(leaf), "body") if isinstance(leaf, str) else leaf

    def _headers(self, options: HttpOptions) -> dict[str, str]:
        headers = {name.lower(): self._resolved(str(v)) for name, v in options.headers.items()}
        if options.api_key_env:
            if "authorization" in headers:
                raise InputError("Give api_key_env or an Authorization header, not both.")
            self._keep(key := _variable(options.api_key_env))
            headers["authorization"] = f"Bearer {key}"
        check_headers(headers, "headers")
        for name, value in headers.items():
            if name in _SET_BY_US:
                raise InputError(f'headers: "{name}" is set for each request. Remove it.')
            if "{{" in value:
                raise InputError(f'headers: "{name}" cannot name a column. Use the url or body.')
        return headers

    def _resolved(self, text: str, in_url: bool = False) -> str:
        def resolve(reference: re.Match[str]) -> str:
            value = _variable(reference[1].strip())
            self._secrets.append(value)
            return _quote_value(value) if in_url else value

        return _VARIABLE.sub(resolve, text)

    def _shown(self, value: Any, is_key: bool) -> Any:
        """The value as it may be stored: a key only as the name of its variable."""
        text = str(value)
        if not is_key or not value:
            variable = isinstance(value, str) and variable_holding(value)
            return f"${{env:{variable}}}" if variable else value
        self._keep(*(_variable(name.strip()) for name in _VARIABLE.findall(text)))
        if "{{" not in text and not _VARIABLE.search(text):
            self._keep(text)
        elif written := [each for each in _SLOT.split(text) if not is_ordinary(each.strip())]:
            self._keep(*written)  # beside the slots, as in "sid=...; csrf=${env:CSRF}"
        else:
            return value
        self.spells_a_secret = True
        return HIDDEN

    def _keep(self, *keys: str) -> None:
        self._secrets += keys
        remember(*keys)

    def _shown_pair(self, pair: re.Match[str]) -> str:
        name, value = pair.groups()
        shown = self._shown(plain := unquote(value), is_secret_in_query(unquote(name), plain))
        return pair[0] if shown == plain else f"{name}={shown}"

    def _shown_body(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` lead to the value. All that is under "auth" or "cookies" is secret."""
        if isinstance(value, dict):
            return {key: self._shown_body(item, (*names, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._shown_body(item, names) for item in value]
        is_text_or_pin = isinstance(value, str) or (type(value) is int and value >= 1000)
        if not is_text_or_pin or names[-1:] == ("model",):  # a variable may well hold the same
            return value
        return self._shown(value, any(is_secret_in_body(name, str(value)) for name in names))


def _check(options: HttpOptions) -> None:
    if not isinstance(options.body, dict | list | None) or too_deep(options.body):
        raise InputError('body must be a JSON object or list, such as {"question": "{{query}}"}.')
    if options.method == "GET" and options.body is not None:
        raise InputError("A GET request has no body. Put {{query}} in the url, or use POST.")


def _split(url: str) -> tuple[str, str, str]:
    """The origin, path and query. The origin is fixed here, before any row is seen."""
    parts = _URL.match(url)
    origin, path, query = parts.groups() if parts else ("", "", "")
    if "{" in origin:
        raise InputError("url: the host must be written out. Only its path and query can vary.")
    if "@" in origin:
        raise InputError("url holds a user name or password. Send it in headers instead.")
    addresses.split(origin, "url")
    return origin, path or "/", query


def _variable(name: str) -> str:
    if value := read_variable(name):
        return value
    shown = variable_label(name)
    raise InputError(f"The HTTP target needs {shown}, which is not set in the environment.")


def _default_body(row: Fields) -> Fields:
    query, context = column(row, "query"), column(row, "context")
    if query in (None, ""):
        raise RowError("input", "query is missing or empty")
    return {"query": query} | ({} if context in (None, "") else {"context": context})


def _filled(body: Any, row: Fields) -> Any:
    return map_leaves(body, lambda leaf: leaf.value(row) if isinstance(leaf, RowTemplate) else leaf)
