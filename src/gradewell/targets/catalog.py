"""Building a target from its entry in a definition."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradewell.core.code_names import absolute_reference, load_callable, storable_definition
from gradewell.core.errors import InputError
from gradewell.core.settings import load_settings
from gradewell.targets.base import Target
from gradewell.targets.function import FunctionTarget


def build_target(entry: str | Mapping[str, Any], folder: Path) -> Target:
    """From `file.py:name`, a name in gradewell.toml, or `{use: ...}` with options for the code."""
    options = {"use": entry} if isinstance(entry, str) else dict(entry)
    use = options.pop("use", None)
    if not isinstance(use, str):
        raise InputError("The target must name a function, as in app.py:ask.")
    if ":" not in use and use in (settings := load_settings()).targets:
        use, folder = settings.targets[use], settings.folder
    reference = absolute_reference(use, folder)
    target = FunctionTarget(load_callable(reference, options))
    target.definition = storable_definition(reference, options)
    return target
