"""Getting steps to machines that have gradewell and the user's packages, but not their files."""

import dataclasses
import functools
import io
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ray import cloudpickle

from gradewell._core.errors import InputError, describe_error
from gradewell._core.files import visible_files
from gradewell._core.step import Step
from gradewell._evaluators.entries import BuildContext, build_evaluator, parse_entry
from gradewell._flows.flow import Flow
from gradewell._models.connection import Connection, resolve_connection
from gradewell._models.local.serving import Served
from gradewell._targets.catalog import build_target

_MOST_FILE_BYTES = 100 * 2**20
_CACHED_FUNCTION = type(functools.cache(len))
_CURE = (
    "Create locks, clients and models inside a function, under @functools.cache, or name the code "
    "as file.py:name. Give a flow's keys as api_key_env."
)


class KeptCredential(NamedTuple):
    """Stands for a credential, which stays with the coordinator."""

    place: int


class Pickled(NamedTuple):
    content: bytes

    def unpack(self, name: str, folder: Path) -> Step:
        step: Step = cloudpickle.loads(self.content)
        return step


class Recipe(NamedTuple):
    """A step's definition, with the files that it names."""

    definition: dict[str, Any]  # its path is relative to the files
    path_key: str | None
    files: dict[str, bytes]
    fingerprint: str

    def unpack(self, name: str, folder: Path) -> Step:
        for relative, content in self.files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
        entry = dict(self.definition)
        if self.path_key:
            entry[self.path_key] = str(folder / entry[self.path_key])
        step: Step
        if name:
            step = build_evaluator(parse_entry(name, entry), BuildContext(folder))
        else:
            step = build_target(entry, folder, resolve_connection)
        if step.fingerprint != self.fingerprint:
            raise InputError("built again there, it differs from the one here")
        return step


Parcel = Pickled | Recipe


class Packer:
    def __init__(self) -> None:
        self.credentials: list[Any] = []
        self.saw_local_model = False

    def pack(self, name: str, step: Step) -> Parcel:
        """The step as it is now if that can be pickled, or else its definition."""
        buffer = io.BytesIO()
        try:
            with _own_code_by_value():
                _Pickler(buffer, self).dump(step)
        except Exception as error:
            if step.definition is None:
                raise InputError(
                    f"{name or 'The target'} cannot be sent to Ray's workers "
                    f"({describe_error(error)}). {_CURE}"
                ) from error
            return _recipe(step.definition, step.fingerprint)
        return Pickled(buffer.getvalue())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file)
        self._packer = packer

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Flow):
            raise TypeError("a flow's code is imported from its folder")
        if isinstance(value, Served):
            self._packer.saw_local_model = True
        if isinstance(value, Connection) and value.credential is not None:
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            fields["credential"] = KeptCredential(len(self._packer.credentials))
            self._packer.credentials.append(value.credential)
            return functools.partial(Connection, **fields), ()
        if isinstance(value, _CACHED_FUNCTION) and not _is_importable(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())  # else it goes by name
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_importable(module: str) -> bool:
    return module != "__main__" and module not in cloudpickle.list_registry_pickle_by_value()


def _own_modules() -> Iterator[tuple[ModuleType, Path]]:
    """The loaded modules that are neither Python's nor an installed package's."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType or module.__name__ != name:
            continue
        file = str(vars(module).get("__file__"))
        is_ours = name.partition(".")[0] == "gradewell"
        if file.endswith(".py") and not is_ours and not file.startswith(installed):
            yield module, Path(file)


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module, _ in _own_modules() if module.__name__ not in already]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _recipe(definition: dict[str, Any], fingerprint: str) -> Recipe:
    place, _, attribute = str(definition.get("use")).rpartition(":")
    if "flow" in definition:
        key, path, suffix = "flow", Path(definition["flow"]), ""
        files = [file for file in visible_files(path.parent) if file.parent.name != "__pycache__"]
    elif place.endswith(".py"):
        key, path, suffix = "use", Path(place), f":{attribute}"
        files = [file for _, file in _own_modules() if file.is_relative_to(path.parent)]
    else:
        return Recipe(definition, None, {}, fingerprint)
    if sum(file.stat().st_size for file in files) > _MOST_FILE_BYTES:
        raise InputError(
            f"{path.parent} holds over {_MOST_FILE_BYTES >> 20} MB, too much to send to Ray's "
            "workers. Move its data elsewhere."
        )
    root = path.parent.parent  # a flow is known by its folder's name
    contents = {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
    relative = path.relative_to(root).as_posix() + suffix
    return Recipe(definition | {key: relative}, key, contents, fingerprint)
