"""Characters that pass for plain ones, and that YAML and TOML pick up when pasted from a page."""

import re
import unicodedata
from collections.abc import Callable

_WIDE = "\xa0" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_UNSEEN = "\u200b\u200e\u200f\u2060\ufeff"
ODD_SPACE = f"[{_WIDE}{_UNSEEN}]"

_PLAIN = dict.fromkeys(_WIDE, " ") | dict.fromkeys(_UNSEEN, "")
_PLAIN |= dict.fromkeys("\u201c\u201d\u201e", '"') | dict.fromkeys("\u2018\u2019", "'")
_LOOKALIKE = f"[{''.join(_PLAIN)}]"
_IN_SYNTAX = re.compile(rf"(?:^[ \t-]*|[:=] ?){_LOOKALIKE}|{_LOOKALIKE}[ \t]*(?:=|$)", re.MULTILINE)


def complaint(character: str) -> str:
    """Such as "it holds a no-break space (U+00A0). Type a plain space instead"."""
    name, plain = unicodedata.name(character).lower(), _PLAIN[character]
    cure = f"Type a plain {plain.strip() or 'space'} instead" if plain else "Remove it"
    return f"it holds {'an' if name[0] in 'aei' else 'a'} {name} (U+{ord(character):04X}). {cure}"


def to_blame(text: str, parse: Callable[[str], object]) -> tuple[int, str] | None:
    """The line and the complaint, if a text does not parse because of how it was pasted."""
    if fence := re.match(r"\s*```", text):
        return fence[0].count("\n") + 1, "it is in a Markdown code fence. Remove the ``` lines"
    if not (first := re.search(_LOOKALIKE, text)):
        return None
    try:
        parse(text.translate(str.maketrans(_PLAIN)))
    except Exception:
        return None
    found = _IN_SYNTAX.search(text) or first
    character = next(each for each in found[0] if each in _PLAIN)
    return text.count("\n", 0, found.start()) + 1, complaint(character)
