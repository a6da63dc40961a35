"""Setting environment variables for a while."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping

_lock = threading.Lock()
_layers: dict[object, Mapping[str, str]] = {}  # those in force, the oldest first
_beneath: dict[str, str | None] = {}  # what they cover


@contextlib.contextmanager
def variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    """Uses may overlap and end in any order. After the last, the variables are as they were."""
    key = object()
    with _lock:
        _layers[key] = variables
        for name in variables:
            _beneath.setdefault(name, os.environ.get(name))
        os.environ.update(variables)
    try:
        yield
    finally:
        with _lock:
            del _layers[key]
            for name in variables:
                left = [layer[name] for layer in _layers.values() if name in layer]
                if (value := left[-1] if left else _beneath.pop(name)) is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
