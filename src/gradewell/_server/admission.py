"""What a caller may ask for. It picks from what the operator offers, by name.

Everything is denied by default. An evaluator says which of its options are open (see
_evaluators.options), and all else is listed here.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.settings import ConnectionOptions, Settings, load_settings
from gradewell._core.values import as_text
from gradewell._engine.definition import Definition, Entry, jobs_of
from gradewell._engine.job import Job, is_file_reference
from gradewell._evaluators.catalog import keywords, open_options
from gradewell._evaluators.entries import EvaluatorEntry, parse_entry
from gradewell._models.connection import (
    NAMED_PREFIX,
    Connection,
    ModelConfig,
    NoJudgeError,
    resolve_connection,
)
from gradewell._models.providers import provider_of
from gradewell._models.providers.base import Provider
from gradewell._models.providers.native import Native
from gradewell._store import Store
from gradewell._store.library import is_reference
from gradewell._targets.catalog import anchored, is_prompty_file

_MOST = {"repeats": 100, "concurrency": 1024, "timeout": 3600}
_MOST |= dict.fromkeys(("limit", "sample"), 2**31)
_MOST_NAME_LENGTH = 200
_MOST_STEPS = 100
_MOST_TARGETS = 32
_MOST_NESTING = 32
_MOST_CHARACTERS = 1_000_000
_MOST_SLOTS = 100

_MODEL_OPTIONS = {
    *("name", "map", "model", "system", "examples", "prompt", "temperature", "top_p", "seed"),
    *("max_tokens", "max_completion_tokens", "max_response_length", "parameters", "messages"),
}
_RUBRIC_OPTIONS = {
    *("prompty", "map", "judge", "metric", "range", "threshold", "higher_is_better", "weighted"),
    "turns",
}
_FLOW_OPTIONS = {"name", "map", "flow", "variant"}


@dataclass(frozen=True)
class ServerPolicy:
    """What this server lets its callers use: models, targets, flows and code."""

    settings: Settings
    judge: str | None = None  # the default, as a MODEL string
    allow_code: bool = False

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys([*self.settings.connections, *filter(None, [self.judge])]))

    @property
    def callable_models(self) -> list[str]:
        """Those that a page offers. A connection that names no model only serves flows."""
        connections = self.settings.connections
        return [n for n in self.models if n not in connections or model_of(connections[n])]

    def model_named(self, model: object) -> str:
        """The offered model with this connection's name or model's name. None is the judge."""
        if model is None and self.judge:
            return self.judge
        if isinstance(model, str):
            model = model.removeprefix(NAMED_PREFIX)
            if model in self.models:
                return model
            for name in self.models:
                options = self.settings.connections.get(name)
                served = (options.model, options.azure_deployment) if options else ()
                if model in served or name.partition(":")[2] == model:
                    return name
        offered = _offered("models", self.models)
        if model is None:
            raise NoJudgeError(f"This server has no default judge, so name a model. {offered}")
        if isinstance(model, str):
            problem = f'This server has no model "{model}".{did_you_mean(model, self.models)}'
            offered += f' A table [connections."{model}"] gives any model that name.'
        else:
            problem = "A model is chosen by name here, never by an address or a key."
        raise InputError(f"{problem} {offered}")

    def connect(self, model: ModelConfig) -> Connection:
        return resolve_connection(self._pinned(self.model_named(model)))

    def _pinned(self, name: str) -> str:
        """Refuse a connection that has left the file: its name would pass for one of OpenAI's."""
        if name in self.settings.connections and name not in load_settings().connections:
            raise InputError(f'This server no longer has the model "{name}".')
        return name

    def jobs(self, asked: Definition, store: Store) -> list[Job]:
        """The jobs of a caller's definition. They have no data yet: `asked.data` is never read."""
        for name, most in _MOST.items():
            if (getattr(asked, name) or 0) > most:
                raise InputError(f"{name} may be at most {most:,} on this server.")
        names_file = asked.baseline and is_file_reference(asked.baseline)
        if asked.judge_url or asked.judge_key_env or names_file:
            raise InputError("A request cannot name an address, a key or a file of the server's.")
        _check_names(asked)
        if asked.executor or asked.actors:
            raise InputError("A request cannot choose an executor or its actors.")
        targets = asked.target if isinstance(asked.target, list) else [asked.target]
        if len(asked.entries()) > _MOST_STEPS or sum(map(_mixes, targets)) > _MOST_TARGETS:
            raise InputError(
                f"A request may have {_MOST_STEPS} evaluators and {_MOST_TARGETS} targets at most."
            )
        judge = None if asked.judge is None else self.model_named(asked.judge)
        admitted = None if asked.target is None else list(map(self._target, targets))
        jobs = jobs_of(
            structs.replace(asked, data="-", target=admitted),
            self.settings.folder,
            store=store,
            connect=lambda model: self.connect(judge if model is None else model),
            admit=self.admit,
        )
        return [replace(job, data=None) for job in jobs]

    def code_in(self, asked: Definition) -> list[str]:
        """The names of the operator's targets and flows in a definition, which may hold code."""
        _check_names(asked)
        named: list[object] = [parse_entry(*each).source for each in asked.entries().items()]
        for target in asked.target if isinstance(asked.target, list) else [asked.target]:
            named += map(target.get, ("use", "flow")) if isinstance(target, dict) else [target]
        return [name for name in self.settings.targets | self.settings.flows if name in named]

    def admit(self, entry: EvaluatorEntry) -> EvaluatorEntry:
        """The entry, if it may be built. Its models are checked later, by `connect`."""
        name, source, options = entry.name, entry.source, entry.options
        _check_size([source, options, entry.mapping], name)
        if entry.kind == "grader":
            self.check_grader(options)
        elif entry.kind == "rubric":
            _only(options, _RUBRIC_OPTIONS, name)
        elif entry.kind == "keyword":
            _only(options, {"map", *open_options(source)}, name)
        elif source in self.settings.flows:
            return replace(parse_entry(name, self._flow(options, source)), mapping=entry.mapping)
        else:
            known = [*keywords(), *self.settings.flows]
            hint = did_you_mean(source, known)
            raise InputError(f'This server has no evaluator "{source}".{hint}')
        return entry

    def check_grader(self, value: object, depth: int = 0) -> None:
        """Refuse code and model paths in a grader, at any depth: a multi grader holds others."""
        if depth > _MOST_NESTING:
            raise InputError("The grader is nested too deeply.")
        if isinstance(value, Mapping):
            if value.get("type") == "python" and not self.allow_code:
                raise InputError(
                    "A python grader runs the caller's code, which this server allows only if it "
                    "is started with --allow-code."
                )
            if str(value.get("embedding_model")).startswith("local:"):
                raise InputError('A local embedding model cannot be named here. Use "local".')
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            self.check_grader(item, depth + 1)

    def _target(self, asked: str | Entry | None) -> str | Entry:
        entry = asked if isinstance(asked, dict) else {"use": asked}
        if "model" in entry:
            _only(entry, _MODEL_OPTIONS, "the target")
            _check_size(entry, "The target")
            models = entry["model"] if isinstance(entry["model"], list) else [entry["model"]]
            if not all(models):  # which would mean the judge
                raise InputError(f"The target names no model. {_offered('models', self.models)}")
            return entry | {"model": [self._pinned(self.model_named(each)) for each in models]}
        name = entry.get("flow", entry.get("use"))
        rest = {key: entry[key] for key in entry.keys() - {"use"}}
        if isinstance(name, str) and name in self.settings.targets and "flow" not in entry:
            _only(rest, ("name", "map"), "the target")
            return (
                {"name": name} | rest | anchored(self.settings.targets[name], self.settings.folder)
            )
        if isinstance(name, str) and name in self.settings.flows:
            return self._flow(rest if "variant" in rest else {"name": name} | rest, name)
        names = [*self.settings.targets, *self.settings.flows]
        raise InputError(f"This server has no such target. {_offered('targets and flows', names)}")

    def _flow(self, entry: Entry, name: str) -> Entry:
        _only(entry, _FLOW_OPTIONS, f"the flow {name}")
        path = self.settings.folder / self.settings.flows[name]
        if is_prompty_file(path):
            rest = {key: entry[key] for key in entry.keys() - {"flow"}}
            return rest | {"use": str(path)}
        return entry | {"flow": str(path)}


def model_of(options: ConnectionOptions, provider: Provider | None = None) -> str | None:
    """The model that a connection's settings name, if any."""
    provider = provider or provider_of(options)
    served = provider.model_in(options) if isinstance(provider, Native) else options.model
    return options.azure_deployment or served or None


def _mixes(target: Any) -> int:
    """No fewer than the runs that a target's lists give."""
    options = target.items() if isinstance(target, dict) else ()
    whole = ("examples", "messages")
    lists = [each for key, each in options if isinstance(each, list) and key not in whole]
    return math.prod(len(each) or 1 for each in lists)


def _check_names(asked: Definition) -> None:
    named = asked.criteria if isinstance(asked.criteria, dict) else ()
    for name in (each for each in (*asked.evaluators, *named) if isinstance(each, str)):
        if len(name) > _MOST_NAME_LENGTH:
            raise InputError(
                f"An evaluator's name may have {_MOST_NAME_LENGTH} characters at most."
            )
        use = name.rpartition("=")[2]
        is_path = not is_reference(use) or use.endswith((".yaml", ".yml"))
        # It would be named after a folder.
        if isinstance(asked.evaluators, list) and is_path and name not in named:
            raise InputError(f'This server has no evaluator "{use}".')


def _check_size(entry: object, owner: str) -> None:
    """Limit the slots of templates too, since each may put a whole row in."""
    text = as_text(entry)
    if len(text) > _MOST_CHARACTERS or text.count("{{") > _MOST_SLOTS:
        most = f"{_MOST_CHARACTERS:,} characters and {_MOST_SLOTS} template slots"
        raise InputError(f"{owner} is too large. The limit is {most}.")


def _only(entry: Mapping[str, Any], allowed: Collection[str], owner: str) -> None:
    for key in entry:
        if key not in allowed:
            raise InputError(
                f'A request cannot set "{key}" of {owner}.{did_you_mean(key, allowed)}'
            )


def _offered(what: str, names: list[str]) -> str:
    if names:
        return f"Its {what} are: {', '.join(names)}."
    return f"It offers no {what}; its operator adds them in gradewell.toml."
