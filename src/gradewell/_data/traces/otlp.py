"""OTLP export requests, in protobuf or JSON, read into spans."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.values import whole_text
from gradewell._data.traces.span import UNKNOWN_SERVICE, Event, Span

_MOST_LEVELS = 64  # of an attribute's value, so that a row can hold it
_MOST_NAME_CHARACTERS = 255  # of a service or a scope, which each of its spans repeats
_STATUSES = {"STATUS_CODE_UNSET": 0, "STATUS_CODE_OK": 1, "STATUS_CODE_ERROR": 2}
_HEX = re.compile("[0-9a-f]*")


class UndecodableError(InputError):
    """The bytes are no export request."""


class Batch(msgspec.Struct):
    """The valid spans of a request, and a count of the others."""

    spans: list[Span] = []
    rejected: int = 0
    problem: str = ""  # with the first of those

    def add(self, read: Callable[..., Span], found: Iterable[Any], *origin: str) -> None:
        for each in found:
            try:
                self.spans.append(read(each, *origin))
            except ValueError as error:
                self.rejected += 1
                self.problem = self.problem or f"A span is invalid: {error}."


def from_protobuf(content: bytes) -> Batch:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(content)
    except DecodeError as error:
        raise UndecodableError(f"This is not an OTLP request in protobuf. {error}.") from None
    batch = Batch()
    for resource in request.resource_spans:
        service = _service(_proto_pairs(resource.resource.attributes))
        for scope in resource.scope_spans:
            batch.add(_proto_span, scope.spans, service, _name(scope.scope.name))
    return batch


def from_json(content: bytes | str) -> Batch:
    try:
        document = json.loads(content)  # unlike msgspec, it takes NaN and half a surrogate pair
    except (ValueError, RecursionError) as error:
        raise UndecodableError(f"This is not an OTLP request in JSON: {error}.") from None
    return from_document(document)


def from_document(document: object) -> Batch:
    """From JSON that is parsed already. Protobuf's own parser would misread the hex ids."""
    batch = Batch()
    try:
        for resource in _field(document, "resourceSpans", list):
            service = _service(_json_pairs(_field(resource, "resource", dict), "attributes"))
            for scope in _field(resource, "scopeSpans", list):
                name = _name(_text(_field(scope, "scope", dict), "name"))
                batch.add(_json_span, _field(scope, "spans", list), service, name)
    except ValueError as error:
        raise UndecodableError(f"This is not an OTLP request in JSON: {error}.") from None
    if isinstance(document, dict) and "resource_spans" in document:
        batch.problem = "resource_spans was ignored: OTLP's keys are written like resourceSpans."
    return batch


def _service(resource: dict[str, Any]) -> str:
    name = resource.get("service.name")
    return (_name(str(name)) if isinstance(name, str | int) else "") or UNKNOWN_SERVICE


def _name(text: str) -> str:
    return text[:_MOST_NAME_CHARACTERS].replace("\0", "\ufffd")


def _id(text: str, digits: int, what: str) -> str:
    text = text.lower()
    if len(text) != digits or not _HEX.fullmatch(text) or not text.strip("0"):
        raise ValueError(f"its {what} must be {digits // 2} bytes, not all zero, and hex in JSON")
    return text


def _parent_id(text: str) -> str | None:
    return _id(text, 16, "parent's id") if text.strip("0") else None


def _double(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _proto_span(span: Any, service: str, scope: str) -> Span:
    return Span(
        trace_id=_id(span.trace_id.hex(), 32, "trace id"),
        span_id=_id(span.span_id.hex(), 16, "id"),
        parent_id=_parent_id(span.parent_span_id.hex()),
        name=span.name,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        status=span.status.code,
        status_message=span.status.message,
        attributes=_proto_pairs(span.attributes),
        events=[_proto_event(event) for event in span.events],
        dropped_attributes=span.dropped_attributes_count,
        dropped_events=span.dropped_events_count,
        service=service,
        scope=scope,
    )


def _proto_event(event: Any) -> Event:
    attributes = _proto_pairs(event.attributes)
    return Event(event.name, event.time_unix_nano, attributes, event.dropped_attributes_count)


def _proto_pairs(pairs: Any) -> dict[str, Any]:
    return {pair.key: _proto_value(pair.value) for pair in pairs}


def _proto_value(value: Any) -> Any:
    """The parser has limited its depth."""
    match kind := value.WhichOneof("value"):
        case "string_value" | "int_value" | "bool_value":
            return getattr(value, kind)
        case "double_value":
            return _double(value.double_value)
        case "array_value":
            return [_proto_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _proto_pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


def _json_span(span: object, service: str, scope: str) -> Span:
    status = _field(span, "status", dict)
    code = status.get("code")
    return Span(
        trace_id=_id(_text(span, "traceId"), 32, "trace id"),
        span_id=_id(_text(span, "spanId"), 16, "id"),
        parent_id=_parent_id(_text(span, "parentSpanId")),
        name=_text(span, "name"),
        start_ns=_integer(span, "startTimeUnixNano"),
        end_ns=_integer(span, "endTimeUnixNano"),
        status=_STATUSES[code] if str(code) in _STATUSES else _integer(status, "code"),
        status_message=_text(status, "message"),
        attributes=_json_pairs(span, "attributes"),
        events=[_json_event(event) for event in _field(span, "events", list)],
        dropped_attributes=_integer(span, "droppedAttributesCount"),
        dropped_events=_integer(span, "droppedEventsCount"),
        service=service,
        scope=scope,
    )


def _json_event(event: object) -> Event:
    return Event(
        _text(event, "name"),
        _integer(event, "timeUnixNano"),
        _json_pairs(event, "attributes"),
        _integer(event, "droppedAttributesCount"),
    )


def _json_pairs(holder: object, key: str, levels: int = _MOST_LEVELS) -> dict[str, Any]:
    return {
        _text(pair, "key"): _json_value(_field(pair, "value", dict), levels)
        for pair in _field(holder, key, list)
    }


def _json_value(value: object, levels: int) -> Any:
    if levels < 0:
        raise ValueError(f"an attribute is nested deeper than the limit of {_MOST_LEVELS} levels")
    for kind, content in _object(value).items():
        match None if content is None else kind:
            case "stringValue" | "bytesValue":
                return _text(value, kind)
            case "intValue":
                return _integer(value, kind, least=-(2**63))
            case "boolValue":
                return _field(value, kind, bool)
            case "doubleValue":
                return _double(_float(content, kind))
            case "arrayValue":
                return [_json_value(each, levels - 1) for each in _field(content, "values", list)]
            case "kvlistValue":
                return _json_pairs(content, "values", levels - 1)
    return None


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("something else stands where an object belongs")
    return value


def _field(holder: object, key: str, kind: type) -> Any:
    """As in protobuf, one that is absent or null is empty."""
    if (value := _object(holder).get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        raise ValueError(f"{key} has the wrong type")
    return value


def _text(holder: object, key: str) -> str:
    return whole_text(_field(holder, key, str))


def _float(value: Any, key: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{key} is not a number") from None


def _integer(holder: object, key: str, least: int = 0) -> int:
    """It may be written as a string, or with an exponent."""
    value = _object(holder).get(key) or 0
    if isinstance(value, str) and len(value) <= 20 and value.removeprefix("-").isdecimal():
        value = int(value)
    number = value if isinstance(value, int) else _float(value, key)
    if not least <= number < 2**64 or number != int(number):
        raise ValueError(f"{key} is not a whole number of 64 bits")
    return int(number)
