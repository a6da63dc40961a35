"""A loaded flow, whether it is a graph of nodes or one Python entry."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import UNSET

from gradewell._core.errors import InputError, RowError, did_you_mean, warn
from gradewell._core.step import Step
from gradewell._core.values import Fields
from gradewell._flows.code import FlowCode
from gradewell._flows.connections import Connections, environment_of
from gradewell._flows.folder import FlowFolder
from gradewell._flows.inputs import FlowInput
from gradewell._flows.loaded import Runnable
from gradewell._flows.stand_ins import logged_metrics, promptflow_modules
from gradewell._models.connection import Connection
from gradewell._models.scope import current_scope


class Line(NamedTuple):
    """What a flow made of one row."""

    output: Any
    kept: Fields  # what its aggregation needs of that row


class Flow(ABC):
    inputs: Mapping[str, FlowInput]
    output_names: Sequence[str] = ()  # empty where only running it tells
    variants: Mapping[str, list[str]] = MappingProxyType({})  # by node
    chosen_variants: Mapping[str, str] = MappingProxyType({})
    models: Sequence[Connection] = ()  # that its llm nodes call
    has_aggregation = False
    behaviour: str | None = None  # a hash that variants share if they would run alike

    config: dict[str, Any]  # all that decides its results
    definition: dict[str, Any] | None  # the entry that loads it again, unless that takes a secret

    def __init__(self, file: Path, connections: Connections) -> None:
        self.path = file
        self.name = file.parent.name
        self._connections = connections
        self._folder = FlowFolder(file)
        with self._loading():
            variables = environment_of(self._folder.document, connections)
        self._code = FlowCode(self._folder.root, promptflow_modules(connections), variables)

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.inputs.items()}

    def refuse_stand_ins(self) -> None:
        with self._loading():
            self._connections.refuse_stand_ins()

    async def call(self, inputs: Fields) -> Any:
        for name in inputs.keys() - self.inputs.keys():
            raise InputError(f'The flow has no input "{name}".{did_you_mean(name, self.inputs)}')
        if missing := [k for k, v in self.defaults.items() if v is UNSET and k not in inputs]:
            raise InputError(f"The flow needs {', '.join(missing)}.")
        return (await self.run(inputs)).output

    @abstractmethod
    async def run(self, inputs: Fields, *, is_judging: bool = False) -> Line:
        """One row, on the engine's loop. A judge's replies are cached, and must be whole."""

    async def aggregate(self, kept: list[Fields]) -> dict[str, Any]:
        """The run's metrics, from what was kept of each successful row."""
        metrics: dict[str, Any] = {}
        logged_metrics.set(metrics)
        returned = await self._aggregate(kept)
        return metrics | returned

    @abstractmethod
    async def _aggregate(self, kept: list[Fields]) -> dict[str, Any]:
        """Returns the metrics that were not logged."""

    def _describe(self, files: str, options: Fields, *, is_storable: bool = True) -> None:
        options = {key: value for key, value in options.items() if value}
        self.config = {"flow": files, **options, "connections": self._connections.identity}
        connections = self._connections.definition() if is_storable else None
        self.definition = None
        if connections is not None:
            self.definition = {"flow": str(self.path), **options, **connections}

    @contextmanager
    def _loading(self, part: str = "") -> Iterator[None]:
        """Whatever is wrong here refuses the run, and says where."""
        try:
            yield
        except (InputError, RowError) as error:
            problem = f"{error.message}." if isinstance(error, RowError) else str(error)
            where = f"{self.path}: {part}: " if part else f"{self.path}: "
            raise InputError(where + self._connections.without_secrets(problem)) from None

    @contextmanager
    def _running(self, part: str) -> Iterator[None]:
        """Whatever is wrong here fails the row, and says where."""
        clean = self._connections.without_secrets
        try:
            yield
        except RowError as error:
            raw = error.raw and clean(str(error.raw))
            raise RowError(error.kind, clean(f"{part}: {error.message}"), raw) from None


class RunnableStep(Step):
    """A flow or a Prompty file as a step. `owner` is what a warning calls it."""

    def __init__(self, runnable: Runnable, owner: str, watched: Iterable[str]) -> None:
        self._runnable = runnable
        defaults = runnable.defaults
        self.inputs = tuple(name for name in defaults if defaults[name] is UNSET)
        self.optional_inputs = tuple(name for name in defaults if name not in self.inputs)
        self.connections = runnable.models
        # The warning for each that is `watched`, should a row lack it.
        self.default_warnings = {
            name: f'{owner} got no "{name}" from a row, so it uses its default, '
            f"{repr(defaults[name])[:60]}. Map a column or a value to it."
            for name in watched
            if name not in self.inputs
        }
        self._unsaid = dict(self.default_warnings)

    @property
    def config(self) -> dict[str, Any]:
        return self._runnable.config

    def _warn_of_defaults(self, inputs: Fields) -> None:
        """Once for each that is `watched`: it is often the author's sample, which scores well."""
        if current_scope().dry_run:
            return
        for name in [name for name in self._unsaid if name not in inputs]:
            warn(self._unsaid.pop(name))


class FlowStep(RunnableStep):
    """What a flow as the target and a flow as an evaluator have in common."""

    runs_user_code = True

    def __init__(self, flow: Flow) -> None:
        watched = (name for name, each in flow.inputs.items() if not each.is_chat_history)
        super().__init__(flow, f"The flow {flow.name}", watched)
        self.flow = flow
        self.definition = flow.definition
