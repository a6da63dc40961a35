"""Running a flow.flex.yaml: one function, or one instance of a class."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET

from gradewell._core.errors import InputError, RowError, describe_error, did_you_mean
from gradewell._core.secrets import remember_likely, without_secrets
from gradewell._core.user_code.environment import variables_set
from gradewell._core.values import Fields, to_json_value
from gradewell._flows.code import FlowFunction
from gradewell._flows.connections import Connections
from gradewell._flows.flow import Flow, Line
from gradewell._flows.folder import split_entry
from gradewell._flows.handles import CONFIGURATIONS, classes_in, with_attributes
from gradewell._flows.inputs import FlowInput, converted, type_of, typed_inputs
from gradewell._flows.stand_ins import model_of
from gradewell._models.connection import resolve_connection


class FlexFlow(Flow):
    def __init__(self, file: Path, connections: Connections, init: Mapping[str, Any]) -> None:
        super().__init__(file, connections)
        remember_likely("", init)
        self._entry = str(self._folder.document.get("entry"))
        self._models: dict[str, Any] = {}
        with self._loading():
            entry = self._find_entry()
            if inspect.isclass(entry):
                entry = self._create(entry, init)
            elif init:
                raise InputError(f"init is for a class, but {self._entry} is a function.")
            if not callable(entry):
                raise InputError(f"{self._entry} is neither a function nor a class with __call__.")
        self._function = function = FlowFunction(entry, self._code)
        self.inputs = {
            name: FlowInput(
                type=type_of(function.annotation(name)),
                default=function.signature[name].default
                if name in function.parameters.optional
                else UNSET,
                is_chat_history=name == "chat_history" and name in function.parameters.optional,
            )
            for name in (*function.parameters.required, *function.parameters.optional)
        }
        self._aggregation = getattr(entry, "__aggregate__", None)
        self.has_aggregation = self._aggregation is not None
        public = without_secrets(to_json_value(init))
        self._describe(self._folder.hash(), {"init": public}, is_storable=public == init)
        self.config["models"] = self._models

    def _find_entry(self) -> Any:
        stem, name = split_entry(self._entry)
        is_package = (self._folder.root / stem / "__init__.py").is_file()
        file = self._folder.find(f"{stem}/__init__.py" if is_package else f"{stem}.py")
        module = self._code.module_at(file)
        if not hasattr(module, name):
            hint = did_you_mean(name, dir(module))
            raise InputError(f'{file.name} has nothing named "{name}".{hint}')
        return getattr(module, name)

    def _create(self, cls: type, init: Mapping[str, Any]) -> Any:
        constructor = FlowFunction(cls, self._code)
        unnamed = {
            key: {"connection": key}
            for key in constructor.parameters.required
            if classes_in(constructor.annotation(key), CONFIGURATIONS)
        }
        given = {**unnamed, **init}
        try:
            constructor.check_arguments(given)
        except InputError as error:
            raise InputError(f"{error} Its arguments come from init.") from None
        arguments = {key: self._argument(constructor, key, value) for key, value in given.items()}
        try:
            with variables_set(self._code.variables):
                return cls(**arguments)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self._entry} could not be created. {describe_error(error)}"
            ) from None

    def _argument(self, constructor: FlowFunction, key: str, value: Any) -> Any:
        annotation = constructor.annotation(key)
        if value is not None and (kinds := classes_in(annotation, CONFIGURATIONS)):
            connection = resolve_connection(model_of(value, self._connections))
            self._models[key] = connection.identity
            return kinds[0 if connection.is_azure else -1].of(connection)
        handle = constructor.handle_for(key, value, self._connections)
        return converted(key, value, type_of(annotation)) if handle is None else handle

    async def run(self, inputs: Fields, *, is_judging: bool = False) -> Line:
        arguments = typed_inputs(self.inputs, inputs)
        with self._running(self._entry):
            output = await self._function.call(arguments)
        return Line(output, {"result": output} if self.has_aggregation else {})

    async def _aggregate(self, kept: list[Fields]) -> dict[str, Any]:
        results = [with_attributes(row["result"]) for row in kept]
        with self._running(self._entry):
            function = FlowFunction(lambda: self._aggregation(results), self._code)  # type: ignore[misc]
            metrics = await function.call({})
            if not isinstance(metrics, dict | None):
                raise RowError("unreadable", "__aggregate__ must return a dict")
        return metrics or {}
