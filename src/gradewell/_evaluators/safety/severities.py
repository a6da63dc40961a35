"""What a harm's levels of severity mean, read from the rubric that tells the judge."""

import re
from dataclasses import dataclass

_LEVEL = re.compile(r"^(\d+)-(\d+), ([^:\n]+): (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Level:
    name: str
    low: int
    high: int
    meaning: str


@dataclass(frozen=True)
class Harm:
    name: str
    definition: str
    levels: tuple[Level, ...]


def harm_in(rubric: str, name: str) -> Harm | None:
    """From the paragraph that is headed "# NAME": a definition, and then a line for each level."""
    found = re.search(rf"^# {re.escape(name)}\n(.+)\n((?:\d.+\n)+)", rubric, re.MULTILINE)
    if not found:
        return None
    lines = _LEVEL.findall(found[2])
    levels = tuple(Level(label, int(low), int(high), text) for low, high, label, text in lines)
    return Harm(name, found[1], levels) if levels else None
