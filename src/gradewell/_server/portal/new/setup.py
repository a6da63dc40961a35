"""What a draft means on this server, and whether each of its steps is in order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from gradewell._core.errors import GradewellError, InputError
from gradewell._core.step import Step
from gradewell._core.values import as_text
from gradewell._data.mapping import parse_reference
from gradewell._engine.definition import Definition, Entry
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell._evaluators.entries import CRITERION, criterion_name
from gradewell._flows.flow import FlowStep
from gradewell._models.connection import NoJudgeError
from gradewell._server.context import Context
from gradewell._server.errors import problem_of
from gradewell._server.portal.new.draft import (
    MOST_CRITERIA,
    Draft,
    StepName,
    grader_entry,
    in_the_forms_words,
    listed,
    model_entry,
    tags_in,
)
from gradewell._server.portal.new.menu import MenuItem, menu_of
from gradewell._server.portal.new.rows import Data, data_of
from gradewell._server.portal.new.wiring import Needs, Wiring
from gradewell._server.submission import with_jobs

_FIRST_INPUTS = ("query", "response", "context", "ground_truth")
_NO_JUDGE = "It needs a model as the judge, and this server has none."

_MOST_CHARACTERS = {"name": 200, "description": 10_000, "tags": 2000}


@dataclass
class Pick:
    """A chosen metric. `key` is a menu item's, "sentence:N" or "grader:N"."""

    key: str
    name: str
    title: str
    entry: Entry = field(default_factory=dict)
    needs: Needs = field(default_factory=Needs)
    fault: str | None = None  # in its own settings
    missing: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # that it calls
    fixed: dict[str, str] = field(default_factory=dict)  # the sources that its definition names


@dataclass
class Variants:
    """A flow's variants by node, and the default of each node."""

    variants: Mapping[str, Sequence[str]]
    chosen_variants: Mapping[str, str]


class Described(Step):
    """What the wizard needs to know of a step, which may have been built in another process."""

    def __init__(self, step: Step, mapping: Mapping[str, object]) -> None:
        self.inputs, self.optional_inputs = step.inputs, step.optional_inputs
        self.takes = step.takes
        self.fixed = {
            name: reference.path if (reference := parse_reference(source)) else as_text(source)
            for name, source in mapping.items()
        }
        self.models = list(dict.fromkeys(each.name or each.model for each in step.connections))
        self.flow: Variants | None = None
        self.output_names: list[str] = []
        if isinstance(step, FlowStep):
            variants = {node: list(ids) for node, ids in step.flow.variants.items()}
            self.flow = Variants(variants, dict(step.flow.chosen_variants))
            self.output_names = list(step.flow.output_names)


def _only_step(jobs: list[Job]) -> Described:
    job = jobs[0]
    if job.target:
        return Described(job.target, {})
    [(name, step)] = job.evaluators.items()
    return Described(step, job.mappings.get(name, {}))


class Setup:
    """A draft on this server. Each part is worked out on first use, or raises InputError."""

    def __init__(self, server: Context, draft: Draft) -> None:
        self.server = server
        self.draft = draft
        self._refusals: dict[str, GradewellError] = {}  # so code that hangs is waited for once

    @cached_property
    def target_entries(self) -> list[Entry]:
        draft = self.draft
        match draft.kind:
            case "model":
                return [model_entry(draft)]
            case "flow":
                chosen = [{"flow": draft.flow, "variant": each} for each in self.variants]
                return chosen or [{"flow": draft.flow}]
            case "named":
                return [{"use": draft.named}]
        return []

    @cached_property
    def _flow_step(self) -> Described:
        return self._step(target={"flow": self.draft.flow})

    @property
    def flow(self) -> Variants | None:
        """The chosen flow, or None for a Prompty file, which has no nodes."""
        return self._flow_step.flow

    @property
    def variants(self) -> list[str]:
        """The ticked variants of the chosen flow. A default comes first, to be the baseline."""
        if (flow := self.flow) is None:
            return []
        offered = [(node, each) for node, ids in flow.variants.items() for each in ids]
        offered.sort(key=lambda pair: flow.chosen_variants.get(pair[0]) != pair[1])
        return [name for name in map(".".join, offered) if name in self.draft.variants]

    @cached_property
    def target(self) -> Described | None:
        if self.draft.kind == "flow":
            return self._flow_step
        return self._step(target=self.target_entries[0]) if self.target_entries else None

    @cached_property
    def data(self) -> Data:
        draft = self.draft
        if draft.source == "generate" and draft.kind == "dataset":
            raise InputError("Generated questions have no responses. Upload or pick a dataset.")
        if data := data_of(draft, self.server.store):
            return data
        cures = {"upload": "Choose a file", "library": "Pick a dataset", "traces": "Pick a service"}
        raise InputError(f"There is no data yet. {cures.get(draft.source, 'Generate some')} first.")

    @cached_property
    def wiring(self) -> Wiring:
        draft = self.draft
        if draft.kind == "dataset":
            return Wiring(self.data, draft.sources, None, False)
        declared = ["response"] if draft.kind == "model" else []
        if draft.kind != "model" and self.target:
            declared = self.target.output_names
        outputs = declared or listed(draft.outputs)
        return Wiring(self.data, draft.sources, outputs, bool(declared), draft.simulates)

    @cached_property
    def target_needs(self) -> Needs:
        return self.wiring.needs_of(self.target) if self.target else Needs()

    @cached_property
    def menu(self) -> dict[str, MenuItem]:
        return menu_of(self.server, self.draft.metrics)

    def usual(self, category: str) -> list[MenuItem]:
        items = (each for each in self.menu.values() if each.category == category)
        return [each for each in items if each.listing and each.listing.is_usual]

    def lacks(self, item: MenuItem) -> list[str]:
        """The inputs of a built-in metric that have no source."""
        return self.wiring.missing(self.wiring.needs_of(item.listing)) if item.listing else []

    def lacks_judge(self, item: MenuItem) -> bool:
        needs_one = item.listing and item.listing.takes_judge and not item.listing.may_lack_judge
        return bool(needs_one and not self.server.policy.callable_models)

    def allowed(self, category: str) -> list[MenuItem]:
        return [e for e in self.usual(category) if not self.lacks(e) and not self.lacks_judge(e)]

    @cached_property
    def ticked(self) -> list[str]:
        implied = (item.key for each in self.draft.categories for item in self.allowed(each))
        keys = {*self.draft.metrics, *implied}
        return [key for key in self.menu if key in keys]

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.draft.criteria.split("\n")))))

    @property
    def only_collects(self) -> bool:
        return self.draft.only_collects and self.draft.kind != "dataset"

    @cached_property
    def picks(self) -> list[Pick]:
        picks = [] if self.only_collects else list(self._picks())
        taken = {DEFAULT_MAPPING, TARGET_MAPPING}
        for pick in picks:
            wish, number = pick.name, 1
            while pick.name in taken:
                number += 1
                pick.name = f"{wish}_{number}"
            taken.add(pick.name)
        return picks

    def _picks(self) -> Iterator[Pick]:
        for item in (self.menu[key] for key in self.ticked):
            pick = Pick(item.key, item.name, item.title)
            with self._examining(pick):
                pick.entry = item.entry_with(self.draft.options)
            yield pick
        for index, sentence in enumerate(self.criteria[:MOST_CRITERIA]):
            pick = Pick(f"sentence:{index}", criterion_name(sentence), f"“{sentence}”")
            with self._examining(pick):
                pick.entry = {CRITERION: sentence}
            yield pick
        for index, grader in enumerate(self.draft.graders):
            name = grader.name.strip() or grader.type
            pick = Pick(f"grader:{index}", name, name)
            with self._examining(pick):
                pick.entry = grader_entry(grader)
            pick.fault = pick.fault and in_the_forms_words(pick.fault)
            yield pick

    @contextmanager
    def _examining(self, pick: Pick) -> Iterator[None]:
        """The block gives the pick its entry. What is wrong is noted on it, and not raised."""
        wiring = self.wiring
        try:
            yield
            step = self._step(evaluators={pick.name: pick.entry})
        except GradewellError as error:
            is_judge = isinstance(error, NoJudgeError)
            pick.fault = _NO_JUDGE if is_judge else problem_of(error, self.server).message
            return
        pick.needs = wiring.needs_of(step).without(step.fixed)
        pick.missing = wiring.missing(pick.needs)
        pick.models, pick.fixed = step.models, step.fixed

    @property
    def inputs(self) -> list[str]:
        """The inputs of all the chosen metrics."""
        names = dict.fromkeys(name for pick in self.picks for name in pick.needs.all)
        return [name for name in dict.fromkeys([*_FIRST_INPUTS, *names]) if name in names]

    @property
    def columns_read(self) -> list[str]:
        """The data's columns that the target and the metrics get, the question first."""
        told = ("task", "persona") if self.draft.simulates else ("query",)
        wires = [self.wiring.wire("target", name) for name in self.target_needs.all]
        wires += [self.wiring.wire("metrics", name) for name in (*told, *self.inputs)]
        columns = [wire.columns.get(wire.source) for wire in wires]
        columns += [path for pick in self.picks for path in pick.fixed.values()]
        return [each for each in dict.fromkeys(columns) if each in self.data.paths]

    def definition(self) -> Definition:
        draft, data, wiring = self.draft, self.data, self.wiring
        own = wiring.mapping("target", self.target_needs.all)
        targets: list[str | Entry] = [e | {"map": own} if own else e for e in self.target_entries]
        default_name = f"{draft.model} on {data.name}" if draft.kind == "model" else data.name
        return Definition(
            data=str(data.stored or data.name),
            sample=data.drawn,
            target=targets if len(targets) > 1 else next(iter(targets), None),
            judge=draft.judge or None,
            simulate=draft.simulates,
            evaluators={pick.name: pick.entry for pick in self.picks},
            map=wiring.mapping("metrics", self.inputs),
            name=draft.name.strip() or default_name,
            description=draft.description.strip() or None,
            tags=tags_in(draft.tags),
        )

    def _step(self, **parts: object) -> Described:
        """One step, built as it will be for the run."""
        asked = structs.replace(Definition("-", judge=self.draft.judge or None), **parts)
        if (key := repr(parts)) not in self._refusals:
            try:
                return with_jobs(self.server, asked, _only_step)
            except GradewellError as error:
                self._refusals[key] = error
        raise self._refusals[key]


def check(step: StepName, setup: Setup) -> None:
    match step:
        case "target":
            _check_target(setup)
        case "data":
            _check_data(setup)
        case "metrics":
            _check_metrics(setup)
        case "mapping":
            _check_mapping(setup)


def in_words(names: list[str]) -> str:
    return " and ".join(name.replace("_", " ") for name in names)


def _check_target(setup: Setup) -> None:
    for part, most in _MOST_CHARACTERS.items():
        if len(getattr(setup.draft, part)) > most:
            raise InputError(f"The {part} may have {most:,} characters at most.")
    _ = setup.target


def _check_data(setup: Setup) -> None:
    _ = setup.data
    if setup.draft.is_outdated:
        raise InputError(
            "The questions were written before your last change. Press Regenerate, or undo it."
        )


def _check_metrics(setup: Setup) -> None:
    if len(setup.criteria) > MOST_CRITERIA:
        raise InputError(f"There may be {MOST_CRITERIA} criteria at most.")
    wished = [item for category in setup.draft.categories for item in setup.usual(category)]
    if wished and not setup.picks and not setup.only_collects:
        lack = in_words(setup.lacks(wished[0])) or "a judge"
        raise InputError(
            f"Nothing would be scored: {wished[0].title} needs {lack}, and no other ticked metric "
            "can run. Choose its column or other metrics."
        )
    if not setup.picks and not setup.target:
        raise InputError("Choose at least one metric. Only a target can be run without any.")
    for pick in setup.picks:
        if pick.fault:
            raise InputError(f"{pick.title} cannot run. {pick.fault}")


def _check_mapping(setup: Setup) -> None:
    if missing := setup.wiring.missing(setup.target_needs, "target"):
        raise InputError(f"The target needs {in_words(missing)}. Choose the column to send it.")
    for pick in setup.picks:
        if pick.missing:
            lack = f"{pick.title} needs {in_words(pick.missing)}."
            raise InputError(f"{lack} Choose where that comes from, or drop the metric.")
        sources = {name: setup.wiring.wire("metrics", name).source for name in pick.needs.required}
        response = sources.pop("response", None)
        if twins := [name for name, source in sources.items() if source == response]:
            both = ["response", *twins]
            guessed = [name for name in both if f"metrics.{name}" not in setup.draft.sources]
            raise InputError(
                f"{pick.title} would check the response against itself: {in_words(both)} are "
                f"the same. Choose another column for {in_words(guessed[-1:]) or 'one of them'}."
            )
