"""Finding the user's code from `file.py:name`, and naming it so that it can be found again."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.secrets import holds_secret

# The user's modules that we have imported, each with its file and the stamp that this had then.
_imported: dict[str, tuple[Path, object]] = {}
_importing = threading.RLock()


def absolute_reference(reference: str, folder: Path) -> str:
    """The same `file.py:name` or `package.module:name`, valid from any working folder."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise InputError(f'"{reference}" does not name a function. Write it as file.py:name.')
    file = folder / (place if place.endswith(".py") else f"{place}.py")
    return f"{file.resolve()}:{name}" if place.endswith(".py") or file.is_file() else reference


def load_callable(reference: str, options: Mapping[str, Any]) -> Callable[..., Any]:
    """The function that an absolute reference names, or an instance if it names a class."""
    place, _, name = reference.rpartition(":")
    found: Any = _import(place)
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            hint = did_you_mean(attribute, dir(found))
            raise InputError(f'{Path(place).name} has nothing named "{name}".{hint}')
        found = getattr(found, attribute)
    if inspect.isclass(found):
        try:
            found = found(**options)
        except Exception as error:
            raise InputError(f"{name} could not be created: {error}") from error
    elif options and callable(found):
        found = functools.partial(found, **options)
    if not callable(found):
        raise InputError(f'"{name}" in {Path(place).name} is not a function or a callable class.')
    return found  # type: ignore[no-any-return]


def _import(place: str) -> ModuleType:
    if place.endswith(".py") and not Path(place).is_file():
        raise InputError(f"There is no file {place}.")
    try:
        with _importing, _as_it_is_now():
            if place.endswith(".py"):
                return _import_file(Path(place))
            if str(Path.cwd()) not in sys.path:
                sys.path.append(str(Path.cwd()))
            return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{place} could not be imported. {cause}") from error


@contextmanager
def _as_it_is_now() -> Iterator[None]:
    """In a server or a notebook, import the user's modules again if any of them was edited."""
    if any(_stamp(file) != stamp for file, stamp in _imported.values()):
        for name, (file, _) in _imported.items():
            if getattr(sys.modules.get(name), "__file__", None) == str(file):
                del sys.modules[name]
        _imported.clear()
        linecache.checkcache()
    importlib.invalidate_caches()
    before, was_set = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # a cached file misses an edit within the same second
    try:
        yield
    finally:
        sys.dont_write_bytecode = was_set
        for name in sys.modules.keys() - before:
            file = Path(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "")
            if _is_users(name, file):
                _imported[name] = file, _stamp(file)


def _is_users(name: str, file: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    is_installed |= file.is_relative_to(sysconfig.get_path("stdlib"))
    return file.suffix == ".py" and not is_installed and name.partition(".")[0] != "gradewell"


def _stamp(file: Path) -> object:
    with suppress(OSError):
        status = file.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _import_file(file: Path) -> ModuleType:
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))  # as when the file is run: its neighbours import
    unique_name = f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    name = unique_name if file.stem in sys.modules else file.stem
    for candidate in (file.stem, unique_name):
        if getattr(sys.modules.get(candidate), "__file__", None) == str(file):
            return sys.modules[candidate]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def reference_to(function: Callable[..., Any]) -> str | None:
    """How another process can find this function, if it can."""
    if not inspect.isfunction(function) or function.__module__ == "__main__":
        return None  # importing a script would run it again
    module = sys.modules.get(function.__module__)
    if module is None or getattr(module, function.__name__, None) is not function:
        return None
    place = module.__name__ if module.__package__ else module.__file__
    return f"{place}:{function.__name__}"


def storable_definition(reference: str, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The entry that loads the code again, or None if its options may hold a secret."""
    return None if holds_secret(options) else {"use": reference, **options}
