"""Messages that were written for a terminal or a program, as a page shows them."""

import re

from gradewell._server.context import Context
from gradewell._server.errors import without_paths

_MAPPING_CURE = re.compile(r" Try (--map |evaluator_config=|map: \{).*")
_FLAG_CURE = re.compile(r"\s+Or give one sentence for all rows, as in --criterion .*")
_TRACED_FOLDER = re.compile(
    r'(?<=File ")(/|\w:\\)[^"\n]{0,1000}[/\\]'
)  # of a library, in a traceback


def plain(message: str, server: Context) -> str:
    """The engine words its cure for a missing input as a flag, as YAML or as Python."""
    cure = " Correct the name, or choose another under Mapping."
    message = _FLAG_CURE.sub("", _TRACED_FOLDER.sub("", without_paths(message, server)))
    return _MAPPING_CURE.sub(cure, message)
