"""Messages that were written for a terminal or a program, as a page shows them."""

import re

from gradewell._server.context import Context
from gradewell._server.errors import without_paths

_MAPPING_CURE = re.compile(r" Try (--map |evaluator_config=|map: \{).*")


def in_our_terms(message: str) -> str:
    """The engine words its cure for a missing input as a flag, as YAML or as Python."""
    return _MAPPING_CURE.sub(" Correct the name, or choose another under Mapping.", message)


def plain(message: str, server: Context) -> str:
    return in_our_terms(without_paths(message, server))
