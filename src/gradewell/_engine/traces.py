"""Received traces as data: `traces:SERVICE?since=24h&until=1h&by=session`."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Self
from urllib.parse import unquote

from gradewell._core.errors import InputError, NotFoundError, did_you_mean
from gradewell._core.values import one_line
from gradewell._data.readers.traces import Received
from gradewell._engine.job import TRACES, Stored
from gradewell._store import Store
from gradewell._store.traces import Trace

NO_TRACES = "There are no traces yet. `gradewell serve` receives them at /v1/traces."

_OPTIONS = ("since", "until", "by")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,9}) ?([smhdw])")
_MOST_LISTED = 20


@dataclass(frozen=True)
class Selection:
    """A service's traces that started in a window. Its ends are kept as they were written."""

    service: str
    since: str = ""
    until: str = ""
    by: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """What follows `traces:`. Unlike in a URL, "+" is itself, as in a time's offset."""
        service, _, query = text.partition("?")
        options: dict[str, str] = {}
        for key, _, value in (each.partition("=") for each in query.split("&") if each):
            if key not in _OPTIONS:
                hint = did_you_mean(key, _OPTIONS) or (
                    " The options are since, until and by. "
                    "Give sample, limit and where as for any data."
                )
                raise InputError(f'traces: has no option "{one_line(key)}".{hint}')
            if key in options or not value:
                raise InputError(f"In traces:{one_line(text)}, give {key} one value.")
            options[key] = unquote(value)
        if options.get("by") not in (None, "trace", "session"):
            raise InputError(f'by must be "trace" or "session", not "{one_line(options["by"])}".')
        return cls(unquote(service), **options)

    @property
    def reference(self) -> Stored:
        options = "&".join(f"{key}={value}" for key in _OPTIONS if (value := getattr(self, key)))
        service = self.service.replace("%", "%25").replace("?", "%3F")
        return Stored(TRACES, f"{service}?{options}" if options else service)

    def pinned(self) -> Self:
        """With a window that no longer moves, and that has ended."""
        since, until = self._window()
        start = "" if since is None else shown_time(since)
        return replace(self, since=start, until=shown_time(time.time() if until is None else until))

    def traces(self, store: Store) -> Iterator[Trace]:
        """The oldest first. It is an error if there is none."""
        found = store.traces.find(self.service, *self._window())
        if (first := next(found, None)) is None:
            raise self._why_none(store)
        return chain([first], found)

    def rows(self, store: Store) -> Received:
        return received(store, self.traces(store), by_session=self.by == "session")

    def _window(self) -> tuple[float | None, float | None]:
        now = time.time()
        since, until = _moment("since", self.since, now), _moment("until", self.until, now)
        if since is not None and until is not None and since >= until:
            raise InputError(f"since={self.since} must be earlier than until={self.until}.")
        return since, until

    def _why_none(self, store: Store) -> InputError:
        services = {each.name: each for each in store.traces.services()}
        if not services:
            return NotFoundError(NO_TRACES)
        counts = [f"{one_line(name)} ({each.traces:,})" for name, each in services.items()]
        more = " and more" if len(counts) > _MOST_LISTED else ""
        listing = f"The services, with their traces: {', '.join(counts[:_MOST_LISTED])}{more}."
        if known := services.get(self.service):
            first, last = (
                shown_time(math.floor(each))
                for each in (known.first_started_at, known.last_started_at)
            )
            return InputError(
                f"No trace is in the window of {one_line(str(self.reference), 200)}. "
                f"That service's are from {first} to {last}. {listing}"
            )
        hint = did_you_mean(self.service, services)
        return NotFoundError(f'There is no service "{one_line(self.service)}".{hint} {listing}')


def received(store: Store, traces: Iterable[Trace], *, by_session: bool = False) -> Received:
    """Those that have not been deleted meanwhile."""
    return Received(filter(None, (store.traces.spans(each.id) for each in traces)), by_session)


def seconds_in(duration: str) -> int | None:
    """The length of a duration such as "90s" or "24h", or None if it is no duration."""
    found = _DURATION.fullmatch(duration.strip())
    return int(found[1]) * _UNITS[found[2]] if found else None


def shown_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _moment(option: str, text: str, now: float) -> float | None:
    if not text:
        return None
    if (ago := seconds_in(text)) is not None:
        return max(now - ago, 0)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise InputError(
        f"{option} must be a time ago, such as 30m, 24h or 7d, or an ISO time, such as "
        f'2026-03-01 or 2026-03-01T09:00+01:00, not "{one_line(text)}".'
    )
