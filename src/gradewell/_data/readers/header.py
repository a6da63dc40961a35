"""Finding the header of a table, which may stand below a title."""

import re
from collections.abc import Sequence

Cells = list[str]

_MAX_TITLE_ROWS = 20
# Not required of any file: they are evidence of which row is the header.
_USUAL_NAME = re.compile(
    r"query|question|prompt|input|response|answer|output|contexts?|reference|conversation"
    r"|messages|ground[ _-]?truth|expected([ _-]?(answer|output))?",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d][\w ./()%#-]{0,40}(?<!\.)")


def filled(cells: Cells) -> Cells:
    return [cell for cell in cells if cell.strip()]


def usual_names(cells: Cells) -> int:
    return sum(bool(_USUAL_NAME.fullmatch(cell.strip())) for cell in cells)


def find_header(rows: Sequence[Cells]) -> int | None:
    """The header's index: the first row with content, unless that is evidently a title."""
    content = [index for index, cells in enumerate(rows) if filled(cells)]
    if not content:
        return None
    candidates = [
        index
        for count, index in enumerate(content[1 : _MAX_TITLE_ROWS + 1], start=1)
        if _follows_title(
            rows[index], [rows[above] for above in content[:count]], index - content[0] > count
        )
    ]
    return max(candidates, key=lambda index: usual_names(rows[index]), default=content[0])


def _follows_title(cells: Cells, above: list[Cells], set_apart: bool) -> bool:
    names = filled(cells)
    usual = usual_names(names)
    if usual_above := max(map(usual_names, above)):
        return usual > usual_above and len(names) > max(len(filled(row)) for row in above)
    padded = all(len(row) >= len(cells) for row in above)
    # Without padding, a space after the delimiter suggests a sentence in a single column.
    if not usual and not all(_NAME.fullmatch(name.strip() if padded else name) for name in names):
        return False
    title_width = max(len(filled(row)) for row in above)
    if title_width > 1:  # such as "Exported by,Sales"
        return usual > 0 and (len(names) > title_width or (set_apart and usual > 1))
    reads_as_title = set_apart or len(filled(above[0])[0].split()) > 2
    if len(names) == 1:
        return usual > 0 and reads_as_title and len(above) == 1
    return usual > 0 or padded or reads_as_title
