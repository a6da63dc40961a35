"""The two questions behind themes: what causes do these bad rows have, and which has this one?"""

import re
from collections.abc import Mapping
from typing import Any

from gradewell._core.chat import object_schema
from gradewell._core.errors import RowError
from gradewell._core.scores import OTHER, UNASSIGNED, Outcome
from gradewell._core.values import Fields, one_line
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.judging.base import RUBRICS
from gradewell._evaluators.judging.judge import Judge
from gradewell._evaluators.judging.verdicts import TEXT
from gradewell._models.connection import Connection
from gradewell._models.replies import read_json_object
from gradewell._prompts.prompty import load_prompty

MOST_CAUSES, LONGEST_NAME, LONGEST_DESCRIPTION = 6, 60, 200

_CAUSE = object_schema({"name": TEXT, "description": TEXT})
_CAUSES = {
    "overview": TEXT,  # so that the judge looks over all the cases before it names a cause
    "commonest_cause": _CAUSE,  # apart, since not every server can keep a list from being empty
    "further_causes": {"type": "array", "items": _CAUSE},
}
_NOT_IN_A_CHOICE = re.compile(r'["\\]')  # which strict schemas refuse


class _Question(Evaluator):
    def __init__(self, connection: Connection, rubric: str, **fixed: Any) -> None:
        self._judge = Judge(connection, load_prompty(RUBRICS / rubric), **fixed)
        self.connections = [connection]

    @property
    def config(self) -> dict[str, Any]:
        return self._judge.config


class CauseNamer(_Question):
    """Its output has `causes`: each one's description, by its name."""

    inputs = ("cases",)

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, "theme_naming.prompty", most=MOST_CAUSES)

    async def score(self, inputs: Fields) -> Outcome:
        causes, _ = await self._judge.ask(inputs, _CAUSES, _read_causes)
        return Outcome(output={"causes": causes})


class CauseSorter(_Question):
    """Its output has `theme`: the name of one of the causes, or "other"."""

    inputs = ("case",)

    def __init__(self, connection: Connection, causes: Mapping[str, str]) -> None:
        listed = "\n".join(f"{name}: {description}" for name, description in causes.items())
        super().__init__(connection, "theme_sorting.prompty", causes=listed)
        self._names = {name.casefold(): name for name in (*causes, OTHER)}

    async def score(self, inputs: Fields) -> Outcome:
        schema = {"theme": TEXT | {"enum": list(self._names.values())}}
        theme, _ = await self._judge.ask(inputs, schema, self._read)
        return Outcome(output={"theme": theme})

    def _read(self, text: str) -> str:
        chosen = _name(read_json_object(text, required=["theme"])["theme"]).casefold()
        if chosen not in self._names:
            raise RowError("unreadable", "The reply's theme is none of those on offer.", text)
        return self._names[chosen]


def _read_causes(text: str) -> dict[str, str]:
    reply = read_json_object(text, required=["commonest_cause"])
    further = reply.get("further_causes")
    causes, taken = {}, {"", OTHER, UNASSIGNED}
    for cause in (reply["commonest_cause"], *(further if isinstance(further, list) else ())):
        if isinstance(cause, dict) and (name := _name(cause.get("name"))).casefold() not in taken:
            taken.add(name.casefold())
            causes[name] = one_line(str(cause.get("description") or ""), LONGEST_DESCRIPTION)
    if not causes:
        raise RowError("unreadable", "The reply names no cause.", text)
    return dict(list(causes.items())[:MOST_CAUSES])


def _name(written: object) -> str:
    text = _NOT_IN_A_CHOICE.sub("", written) if isinstance(written, str) else ""
    return one_line(text, LONGEST_NAME)
