"""What the connection names in a flow stand for on this machine."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from gradewell._core.errors import InputError, did_you_mean, warn
from gradewell._core.secrets import hidden_in_error, remember, remember_likely
from gradewell._core.settings import load_settings, validated
from gradewell._core.values import digest, to_json_value
from gradewell._flows.handles import (
    AzureOpenAIConnection,
    CustomConnection,
    Handle,
    OpenAIConnection,
    key_for_code,
)
from gradewell._models.connection import Connect, Connection, ModelConfig, resolve_named, with_model
from gradewell._models.scope import current_scope

_CONNECTION_KEY = re.compile(r"\$\{([^.{}]+)\.([^.{}]+)\}")


def _not_set_up(name: str) -> str:
    return (
        f'the connection "{name}" is not set up. Add [connections.{name}] to gradewell.toml, or '
        "name its model under connections."
    )


class Connections:
    """A name is looked up among those given, then in gradewell.toml, and else means the judge.

    A judge stands in for the model of a target only where the flow's own entry names one.
    """

    def __init__(
        self,
        given: Mapping[str, ModelConfig] | None,
        judge: ModelConfig,
        connect: Connect,
        *,
        is_target: bool = False,
    ) -> None:
        self._settings = load_settings()
        self._given = dict(given or {})
        self._judge = judge
        self._connect = connect
        self._is_target = is_target
        self._models: dict[tuple[str, str | None, bool], Connection] = {}
        self._configs: dict[str, dict[str, Any]] = {}
        self._secrets: list[str] = []
        self._asked: set[str] = set()
        self._left_to_judge: set[str] = set()

    def model(self, name: str, wanted: str | None = None, *, insist: bool = False) -> Connection:
        """The connection, with the wanted model if it has none of its own, or if we `insist`."""
        key = name, wanted, insist
        if key not in self._models:
            self._asked.add(name)
            connection = self._resolve(name, wanted)
            self._models[key] = with_model(connection, wanted) if insist and wanted else connection
            self._secrets += connection.secrets
        if current_scope().is_target:  # the user's function may call a flow that it loaded
            self.refuse_stand_ins()
        return self._models[key]

    def _resolve(self, name: str, wanted: str | None) -> Connection:
        given = self._given.get(name, name)
        if isinstance(given, str) and given in self._settings.connections:
            return resolve_named(given, wanted)
        if name in self._given:
            return self._connect(given)
        if self._judge is None and self._is_target:
            raise InputError(_not_set_up(name))
        try:
            judge = self._connect(self._judge)
        except InputError as error:
            raise InputError(f"{_not_set_up(name)} {error}") from None
        if self._judge is None and name not in self._left_to_judge:
            self._left_to_judge.add(name)
            warn(f"{judge.label} answers in the flow, since {_not_set_up(name)}")
        return judge

    def refuse_stand_ins(self) -> None:
        """For a flow that was loaded before it was known to be the target."""
        for name in self._left_to_judge:
            raise InputError(f"A judge does not stand in for the target, and {_not_set_up(name)}")

    def handle(self, name: str, is_custom: bool) -> Handle:
        """The object that the flow's own code receives."""
        self._asked.add(name)
        known_as = self._given.get(name, name)
        if isinstance(known_as, str) and known_as in self._settings.custom_connections:
            return self._custom(name, known_as)
        if is_custom and name not in self._given and name not in self._settings.connections:
            raise InputError(
                f'the custom connection "{name}" is not set up. Add [connections.{name}] to '
                'gradewell.toml, with type = "custom", its configs and its secrets_env.'
            )
        connection = self.model(name, name)  # the code chooses its own model
        options = connection.options
        kind = AzureOpenAIConnection if connection.is_azure else OpenAIConnection
        configs = {
            "api_type": "azure" if connection.is_azure else "open_ai",
            "api_base": options.azure_endpoint or options.base_url,
            "base_url": options.base_url or options.azure_endpoint,
            "api_version": options.api_version,
            "organization": options.organization,
        }
        secrets = {"api_key": key_for_code(connection)}
        return (CustomConnection if is_custom else kind)(secrets, configs, name=name)

    def _custom(self, name: str, known_as: str) -> Handle:
        options = self._settings.custom_connections[known_as]
        secrets = {key: os.environ.get(each, "") for key, each in options.secrets_env.items()}
        for key, secret in secrets.items():
            if not secret:
                raise InputError(
                    f"the variable that connections.{known_as}.secrets_env names for {key} is not "
                    "set. Set it to the secret."
                )
        self._secrets += secrets.values()
        remember(*secrets.values())
        remember_likely("", options.configs)
        self._configs[name] = to_json_value(options.configs)
        return CustomConnection(secrets, options.configs, name=name)

    def refuse_unused(self) -> None:
        """A misspelt name would otherwise leave the judge to answer in its model's place."""
        for name in self._given.keys() - self._asked:
            raise InputError(
                f'the flow has no connection "{name}".{did_you_mean(name, self._asked)}'
            )

    def without_secrets(self, text: str) -> str:
        return hidden_in_error(text, self._secrets)

    @property
    def identity(self) -> dict[str, Any]:
        models = {f"{name} {wanted}": c.identity for (name, wanted, _), c in self._models.items()}
        return {**models, **{name: digest(each)[:16] for name, each in self._configs.items()}}

    def definition(self) -> dict[str, Any] | None:
        """The part of an entry that gives these connections again, unless that takes a secret."""
        set_up = {*self._settings.connections, *self._settings.custom_connections}
        named = {
            name: given if isinstance(given, str) and given in set_up else self._pinned(given)
            for name, given in self._given.items()
        }
        entry: dict[str, Any] = {"connections": named} if named else {}
        if self._judge is not None or self._asked - set_up - self._given.keys():
            entry["judge"] = self._pinned(self._judge)
        return None if None in (*named.values(), *entry.values()) else entry

    def _pinned(self, model: ModelConfig) -> str | dict[str, Any] | None:
        return self._connect(model).definition()


def environment_of(document: Mapping[str, Any], connections: Connections) -> dict[str, str]:
    """A flow's `environment_variables` as text, with each `${connection.key}` filled in."""
    section = "environment_variables"
    written = validated(document.get(section) or {}, dict[str, Any], section)
    variables = {}
    for name, value in written.items():
        if isinstance(value, str) and (found := _CONNECTION_KEY.fullmatch(value.strip())):
            value = connections.handle(found[1], is_custom=False).get(found[2])
            if value is None:
                raise InputError(
                    f'{section}.{name}: the connection "{found[1]}" has no "{found[2]}".'
                )
        elif isinstance(value, str) and value.strip().startswith("${env:"):
            raise InputError(
                f"{section}.{name} cannot name another variable. "
                "Give a value, or ${CONNECTION.KEY}."
            )
        text = json.dumps(to_json_value(value)) if isinstance(value, dict | list) else str(value)
        if not name or "=" in name or "\0" in name + text:
            raise InputError(
                f"{section}: {name!r} cannot be set. Remove any = from its name, and any NUL."
            )
        variables[name] = text
    return variables
