"""An HTTP endpoint as the target."""

import json
import os
import re
from collections.abc import Mapping
from email.message import Message
from pathlib import Path
from typing import Any

import msgspec

from gradewell._core.errors import FailureKind, InputError, RowError
from gradewell._core.secrets import hidden, hidden_in_error, is_watching
from gradewell._core.settings import refuse_unknown, validated
from gradewell._core.stopwatch import timed_call
from gradewell._core.values import Fields, as_text, to_json_value
from gradewell._data.namespaces import names_read
from gradewell._data.paths import MISSING, look_up
from gradewell._models.connection import existing_bundle
from gradewell._models.problems import RAW_LIMIT
from gradewell._models.scope import current_scope
from gradewell._targets.base import Target
from gradewell._targets.http_request import HttpOptions, RequestTemplate
from gradewell._targets.http_stream import FIRST_TEXT, leaks_among, streamed_outputs
from gradewell._targets.outputs import refuse_failure
from gradewell._targets.templates import TemplatedTarget

_WHERE = "The HTTP target"
# A whole page, as a gateway sends. Many apps label their plain answers text/html.
_PAGE_START = re.compile(r"\s*(<!--.*?-->\s*|<\?xml.*?>\s*)?<(!doctype html|html)\b", re.I | re.S)
_PAGE_PART = re.compile(r"<(html|head|body|form|title|meta|script)[\s>]", re.I)


class HttpTarget(TemplatedTarget):
    """An application that is called over HTTP for each row.

    Without `output`, a JSON object gives its keys as the outputs, and other text is `response`.
    `latency_seconds` is added, and for a reply that streams, `first_text_seconds`.

    Args:
        url: Its path and query may hold `{{column}}`, which is percent-encoded. Its host may not.
        method: GET, POST, PUT or PATCH.
        headers: The same for every row. Write a secret as `${env:NAME}`, so it is never stored.
        api_key_env: The variable that holds a bearer token.
        body: JSON with `{{column}}` in its strings. By default, the query and any context.
            A string that is only `{{column}}` keeps the value's type.
        output: Outputs by their paths in the reply, as in `{"response": "data.text"}`.
            In a reply that streams, the paths are those in its events.
        ca_bundle: The PEM file of a private CA.
    """

    runs_user_code = True

    def __init__(
        self,
        url: str,
        *,
        method: str = "POST",
        headers: Mapping[str, str] | None = None,
        api_key_env: str | None = None,
        body: Any = None,
        output: Mapping[str, str] | None = None,
        ca_bundle: str | os.PathLike[str] | None = None,
    ) -> None:
        given = {
            "url": url,
            "method": str(method).upper(),
            "headers": headers or {},
            "api_key_env": api_key_env,
            "body": body,
            "output": output or {},
            "ca_bundle": existing_bundle(ca_bundle),
        }
        options: HttpOptions = validated(to_json_value(given), HttpOptions, _WHERE)
        self._request = request = RequestTemplate(options)
        self._output = options.output
        self._asks_for_json = dict(request.endpoint.headers).get("accept") == "application/json"
        if request.has_default_body:
            self._declare_inputs(request.paths, "query", "context")
        else:
            self._declare_inputs(request.paths, None)
        if not request.spells_a_secret:
            self.definition = self.config

    @property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = msgspec.to_builtins(self._request.shown)
        return config

    async def _answer(self, inputs: Fields) -> Fields:
        from gradewell._targets.http_client import HttpCall  # aiohttp is slow to import

        request, row = self._request, self._row(inputs)
        path, body = request.path(row), request.body(row)
        in_session = "session_id" in names_read(request.paths, "item")
        call = HttpCall(request.endpoint, path, body, current_scope(), in_session=in_session)
        with timed_call() as watch:
            reply = await call.reply()
            watch.took(reply.seconds)
        if reply.status == 204:
            raise self._unreadable("answered 204, with no content", "")
        kind = Message()
        kind["Content-Type"] = reply.headers.get("Content-Type", "")
        text = _decoded(reply.body, kind.get_content_charset())
        events = None
        try:
            events = call.stream.finish(kind.get_content_type())
            streamed = None if events is None else streamed_outputs(events, self._output)
        except RowError as error:
            fault = hidden_in_error(error.message, request.endpoint.secrets)
            if is_watching():  # a secret that is split over events could not be masked in them
                fault, text = fault + leaks_among(events or []), ""
            raise self._unreadable(f"streamed no whole reply: {fault}", text, error.kind) from None
        if streamed:
            self._note_usage(streamed)
        outputs = streamed or self._outputs(text, kind.get_content_type())
        return outputs | {"latency_seconds": reply.seconds}

    def _first_text_seconds(self, output: Fields) -> float | None:
        """Counted from the request that succeeded, as `latency_seconds` is."""
        seconds = output.get(FIRST_TEXT)
        return seconds if isinstance(seconds, float) else None

    def _outputs(self, text: str, media_type: str) -> Fields:
        says_json = media_type.endswith(("/json", "+json"))
        try:
            sent = json.loads(text, strict=False)
            value = to_json_value(sent)
        except (ValueError, RecursionError):
            if _PAGE_START.match(text) or (media_type == "text/html" and _is_markup(text)):
                fault = "sent a web page, such as one to sign in on, and no answer"
                raise self._unreadable(fault, text) from None
            is_broken = says_json and text.lstrip()[:1] in ("{", "")
            if self._output or self._asks_for_json or is_broken:
                raise self._unreadable("sent a reply that is not valid JSON", text) from None
            return {"response": text}
        named = {name: look_up(sent, path) for name, path in self._output.items()}
        named = {name: found for name, found in named.items() if found is not MISSING}
        self._note_usage((sent if isinstance(sent, dict) else {}) | named)
        if isinstance(value, dict):
            refuse_failure(value)
        if self._output:
            return {name: self._found(value, path, text) for name, path in self._output.items()}
        if isinstance(value, dict):
            return value
        return {"response": value if says_json and isinstance(value, str | None) else text}

    def _found(self, reply: Any, path: str, text: str) -> Any:
        if (value := look_up(reply, path)) is MISSING:
            has = ", ".join(reply) if isinstance(reply, dict) else as_text(reply)
            fault = f'sent no "{path}". Its reply has: {hidden(has)[:200]}'
            raise self._unreadable(fault, text, "missing_output")
        return value

    def _unreadable(self, fault: str, text: str, kind: FailureKind = "unreadable") -> RowError:
        endpoint = self._request.endpoint
        raw = hidden_in_error(text, endpoint.secrets)[:RAW_LIMIT]
        return RowError(kind, f"{endpoint.label} {fault}.", raw)


def build_http_target(entry: dict[str, Any], folder: Path) -> Target:
    refuse_unknown(entry, HttpOptions.__struct_fields__, _WHERE)
    options = {name: value for name, value in entry.items() if value is not None}
    if "url" not in options:
        raise InputError(f"{_WHERE} has no url.")
    if "ca_bundle" in options:
        bundle = validated(options["ca_bundle"], str, f"{_WHERE}: ca_bundle")
        options["ca_bundle"] = folder / Path(bundle).expanduser()
    return HttpTarget(**options)


def _is_markup(text: str) -> bool:
    """Prose that only mentions a tag is not."""
    return text.lstrip().startswith("<") and bool(_PAGE_PART.search(text))


def _decoded(content: bytes, charset: str | None) -> str:
    try:
        text = content.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):
        text = content.decode("utf-8", "replace")
    return text.removeprefix("\ufeff")
