"""One span of an OpenTelemetry trace, as plain values."""

from typing import Any

import msgspec

UNKNOWN_SERVICE = "unknown_service"
"""OpenTelemetry's name for a service that gives none."""


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something that happened during a span."""

    name: str
    time_ns: int = 0
    attributes: dict[str, Any] = {}
    dropped_attributes: int = 0


class Span(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One operation in a trace.

    Ids are in lower-case hex, and times in nanoseconds since 1970. Attributes hold JSON values:
    bytes are in base64, and a number that is not finite is its name, such as "NaN".
    """

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    status: int = 0
    """0 is unset, 1 is success and 2 is an error."""
    status_message: str = ""
    attributes: dict[str, Any] = {}
    events: list[Event] = []
    dropped_attributes: int = 0
    dropped_events: int = 0
    service: str = UNKNOWN_SERVICE
    scope: str = ""
    """The name of the instrumentation that made the span."""

    @property
    def failed(self) -> bool:
        return self.status == 2
