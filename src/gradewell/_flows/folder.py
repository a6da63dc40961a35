"""A flow's files: finding them, joining those that it includes, and telling when they change."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError
from gradewell._core.secrets import remember_likely
from gradewell._core.settings import validated
from gradewell._core.values import digest
from gradewell._data.readers import read_text
from gradewell._prompts.yaml_text import parse_yaml

DAG_FILE = "dag.yaml"
FLEX_FILE = "flex.yaml"

# Data and results often lie in the flow's folder too, and must not make it another flow.
_CODE_SUFFIXES = (".py", ".jinja2", ".prompty")


def find_definition(path: Path) -> Path:
    path = path.expanduser().resolve()
    if not path.exists():
        raise InputError(f"There is no flow at {path}.")
    if not path.is_dir():
        if not path.name.endswith((DAG_FILE, FLEX_FILE)):
            raise InputError(f"{path} is not a flow's folder, flow.dag.yaml or flow.flex.yaml.")
        return path
    found = [file for end in (DAG_FILE, FLEX_FILE) if (file := path / f"flow.{end}").is_file()]
    if not found:
        raise InputError(f"{path} holds neither flow.dag.yaml nor flow.flex.yaml.")
    if len(found) > 1:
        raise InputError(f"{path} holds both flow.dag.yaml and flow.flex.yaml. Name the file.")
    return found[0]


def read_definition(file: Path) -> dict[str, Any]:
    return dict(validated(parse_yaml(read_text(file), origin=str(file)), dict, str(file)))


def split_entry(entry: str) -> tuple[str, str]:
    """A flex flow's `package.module:name`, as "package/module" and the name."""
    module, _, name = entry.rpartition(":")
    if not module or not name:
        raise InputError('"entry" must name a function or a class, as in module:name.')
    return module.replace(".", "/"), name


class FlowFolder:
    """`root` is the flow's folder, or a temporary copy to which its includes have been added."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.root = file.parent
        self.document = read_definition(file)
        remember_likely("", self.document)
        includes = self.document.get("additional_includes") or []
        if includes := validated(includes, list[str], f"{file}: additional_includes"):
            self.root = Path(tempfile.mkdtemp(prefix="gradewell-flow-")).resolve()
            weakref.finalize(self, shutil.rmtree, self.root, ignore_errors=True)
            self._copy(file.parent, self.root)
            self.root.chmod(0o700)  # copying gave it the folder's mode
            for include in includes:
                source = Path(os.path.normpath(file.parent / _portable(include)))
                self._copy(source, self.root / source.name)

    def find(self, written: str) -> Path:
        for base in (self.root, self.file.parent):  # a path may lead out of the folder
            if (path := base / _portable(written)).is_file():
                return Path(os.path.normpath(path))
        raise InputError(f"there is no file {written} in {self.file.parent}.")

    def hash(self, sources: Collection[str] = ()) -> str:
        """A hash of the definition, the named sources, and all code and templates in the folder."""
        files = {path.relative_to(self.root).as_posix(): path for path in self._code_files()}
        files |= {written: self.find(written) for written in sources}
        contents = {
            name: path.read_bytes().replace(b"\r\n", b"\n").decode("latin-1")
            for name, path in sorted(files.items())
        }
        return digest([self.document, contents])[:16]

    def _code_files(self) -> Iterator[Path]:
        for parent, folders, names in os.walk(self.root):
            folders[:] = set(folders) - set(_clutter(parent, folders))
            paths = (Path(parent, name) for name in names if name.endswith(_CODE_SUFFIXES))
            yield from filter(Path.is_file, paths)

    def _copy(self, source: Path, destination: Path) -> None:
        if not source.exists():
            raise InputError(f"{self.file}: additional_includes names {source}, which is missing.")
        try:
            if source.is_dir():
                shutil.copytree(source, destination, ignore=_clutter, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, destination)
        except OSError as error:
            raise InputError(f"{self.file}: {source} cannot be included: {error}") from error


def _portable(written: str) -> str:
    return written.replace("\\", "/")  # as a flow that was saved on Windows has them


def _clutter(parent: str, names: list[str]) -> list[str]:
    """Hidden folders, caches and virtual environments."""
    return [
        name
        for name in names
        if name in ("__pycache__", "node_modules")
        or (name.startswith(".") and Path(parent, name).is_dir())
        or Path(parent, name, "pyvenv.cfg").exists()
    ]
