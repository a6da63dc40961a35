"""The limits on a row and a file, and the errors that point at a place in the data."""

from collections.abc import Mapping

from gradewell._core.errors import InputError

MAX_ROW_SIZE = 64 * 2**20
MAX_NESTING = 100
MAX_UNPACKED_SIZE = 2**30  # of one gzip or Parquet file

TOO_LARGE = (
    f"the row is larger than the limit of {MAX_ROW_SIZE // 2**20} MB. "
    "Shorten it, or refer to large content by a path or a URL."
)
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
UNPACKS_TOO_LARGE = f"unpacks to more than the limit of {MAX_UNPACKED_SIZE // 2**30} GB."


def line_error(label: str, line: int, problem: str) -> InputError:
    return InputError(f"{label}, line {line}: {problem}")


def too_deep(value: object, levels: int = MAX_NESTING) -> bool:
    """Whether mappings and lists nest past the limit, as one that holds itself does."""
    if isinstance(value, Mapping):
        return levels == 0 or any(too_deep(item, levels - 1) for item in value.values())
    if isinstance(value, list | tuple):
        return levels == 0 or any(too_deep(item, levels - 1) for item in value)
    return False
