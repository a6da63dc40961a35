"""A flow's Python code: imported apart from all other code, and called.

A flow's modules live in a package of their own, and get an `__import__` that looks among them and
the stand-ins for promptflow first. No name that other code can import changes its meaning.
"""

import builtins
import importlib
import importlib.util
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from gradewell._core.errors import InputError, describe_error, did_you_mean
from gradewell._core.user_code.calling import Parameters
from gradewell._core.user_code.environment import variables_set
from gradewell._core.user_code.process_state import changes_process
from gradewell._core.values import Fields
from gradewell._flows.connections import Connections
from gradewell._flows.handles import CUSTOM_HANDLES, MODEL_HANDLES, Handle, classes_in
from gradewell._flows.stand_ins import TOOL_MARK
from gradewell._models.streams.generators import call_streaming

_PREFIX = "_gradewell_flow_"
_numbers = itertools.count(1)
_builtins_by_package: dict[str, dict[str, Any]] = {}

_HANDLES = (*MODEL_HANDLES, *CUSTOM_HANDLES)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _builtins_by_package[self.name.partition(".")[0]]
        # From the source, so that what runs is what was hashed, and the folder gets no cache.
        exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class FlowCode:
    def __init__(
        self, root: Path, stand_ins: Mapping[str, ModuleType], variables: Mapping[str, str]
    ) -> None:
        self.variables = variables  # of the environment, while any of it runs
        self._root = root
        self._stand_ins = stand_ins
        self._package = f"{_PREFIX}{next(_numbers)}"
        self._folders = [str(root)]
        package = importlib.util.module_from_spec(ModuleSpec(self._package, None, is_package=True))
        package.__path__ = self._folders
        sys.modules[self._package] = package
        replaced = {"__import__": self._import, "open": self._open}
        _builtins_by_package[self._package] = vars(builtins) | replaced
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        importlib.invalidate_caches()  # the folder may have changed since it was last loaded

    def module_at(self, file: Path) -> ModuleType:
        with variables_set(self.variables):
            return self._imported(file)

    def _imported(self, file: Path) -> ModuleType:
        if not file.is_relative_to(self._root):
            self._search(str(file.parent))
        relative = file.relative_to(self._root) if file.is_relative_to(self._root) else file.name
        parts = Path(relative).with_suffix("").parts
        name = ".".join((self._package, *parts))
        try:
            if not any("." in part for part in parts):
                module = importlib.import_module(name)
                if module.__file__ == str(file):
                    return module
            # No import finds it, as when a package beside it has the same name.
            loader = _Loader(f"{self._package}.file_{next(_numbers)}", str(file))
            spec = importlib.util.spec_from_loader(loader.name, loader)
            assert spec is not None
            module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
            loader.exec_module(module)
        except (Exception, SystemExit) as error:
            cause = describe_error(error).replace(f"{self._package}.", "")
            if isinstance(error, ModuleNotFoundError):
                cause += ". Install the flow's requirements beside gradewell."
            raise InputError(f"{file.name} could not be imported. {cause}") from error
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level == 0 and top in self._stand_ins:
            if name not in self._stand_ins:
                raise ImportError(f"gradewell has no stand-in for {name}", name=name)
            return self._stand_ins[name if fromlist else top]
        if level == 0 and self._is_own(top):
            module = __import__(f"{self._package}.{name}", fromlist=fromlist)
            return module if fromlist else sys.modules[f"{self._package}.{top}"]
        return __import__(name, globals, locals, fromlist, level)

    def _is_own(self, name: str) -> bool:
        if name in sys.stdlib_module_names:
            return False
        if f"{self._package}.{name}" in sys.modules:
            return True
        for entry in sys.path:  # where the flow's code has added its subfolders
            if str(entry).startswith(f"{self._root}{os.sep}") and "site-packages" not in str(entry):
                self._search(str(entry))
        spec = PathFinder.find_spec(name, self._folders)
        if spec is None or spec.origin:
            return spec is not None
        # As in Python, a bare folder yields to an installed package of its name.
        installed = sys.modules.get(name) or importlib.util.find_spec(name)
        return not (getattr(installed, "__file__", None) or getattr(installed, "origin", None))

    def _search(self, folder: str) -> None:
        if folder not in self._folders:
            self._folders.append(folder)

    def _open(self, file: Any, mode: str = "r", *others: Any, **options: Any) -> Any:
        """promptflow runs a flow inside its folder, but the working folder is not ours to move."""
        if isinstance(file, str | Path) and "r" in mode and (self._root / file).is_file():
            file = self._root / file
        return open(file, mode, *others, **options)  # noqa: PTH123


class FlowFunction:
    """A python node's tool, or a flex flow's entry."""

    def __init__(self, function: Callable[..., Any], code: FlowCode) -> None:
        self._function = function
        self._variables = code.variables
        self._runs_alone = changes_process(function)
        self.parameters = Parameters(function)
        self.signature = inspect.signature(function).parameters

    def annotation(self, name: str) -> Any:
        return self.signature[name].annotation if name in self.signature else None

    def check_arguments(self, given: Iterable[str]) -> None:
        name, given = self._function.__name__, list(given)
        for key in given:
            if key not in self.signature and not self.parameters.takes_others:
                raise InputError(f'{name}() takes no "{key}".{did_you_mean(key, self.signature)}')
        for key in self.parameters.required:
            if key not in given:
                raise InputError(f'{name}() needs "{key}", which is not given.')

    def handle_for(self, key: str, value: Any, connections: Connections) -> Handle | None:
        """The connection that a value names, if this parameter takes a connection."""
        annotation = self.annotation(key)
        kinds = classes_in((annotation, getattr(annotation, "__bases__", ())), _HANDLES)
        if not kinds or not isinstance(value, str) or not value:
            return None
        return connections.handle(value, is_custom=kinds[0] in CUSTOM_HANDLES)

    async def call(self, arguments: Fields, *, is_node: bool = False) -> Any:
        """The function's result. If it streams text, the whole text."""
        call = self.parameters.bind(self._function, arguments)
        return await call_streaming(
            call, is_alone=self._runs_alone, is_node=is_node, variables=self._variables
        )


def tool_in(file: Path, code: FlowCode) -> FlowFunction:
    module = code.module_at(file)
    functions = filter(inspect.isfunction, vars(module).values())
    marked = {id(f): f for f in functions if hasattr(f, TOOL_MARK)}
    tools = [f for f in marked.values() if f.__module__ == module.__name__] or [*marked.values()]
    if len(tools) != 1:
        raise InputError(
            f"{file.name} must have one function marked @tool, but it has {len(tools)}."
        )
    return FlowFunction(tools[0], code)
