"""A user's file as text, in the encoding that chardet finds."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from gradewell._core.errors import InputError

_SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
_ENCODINGS = (  # Unicode, and the Windows code pages
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs"),
)
_WESTERN = "Windows-1252"
_ICELANDIC = re.compile(rb"[\xd0\xdd\xde\xf0\xfd\xfe]")  # ð, ý and þ, or Turkish and Baltic letters
_CHUNKS_AHEAD = 16
_TELLING_LINE = re.compile(rb"^[^\n\0\x80-\xff]*+[^\n]+\n?", re.MULTILINE)  # that is not ASCII


class CutOffError(InputError):
    """The file ends inside a character."""


def decode(
    chunks: Iterator[bytes],
    label: str,
    note: Callable[[str], None] = lambda encoding: None,
    *,
    keeps_returns: bool = False,
) -> Iterator[str]:
    """The text in pieces, with lines that end in "\\n". `note` is told any encoding but UTF-8."""
    newlines = io.IncrementalNewlineDecoder(None, translate=not keeps_returns)
    line = 1
    try:
        for piece in _pieces(chunks, label, note):
            if text := newlines.decode(piece):
                line += text.count("\n")
                yield text
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        problem = "the encoding changes here: the file mixes encodings, or is cut off."
        kind = CutOffError if error.reason == "unexpected end of data" else InputError
        raise kind(f"{label}, line {line}: {problem} {_SAVE_AS_UTF8}") from None
    yield newlines.decode("", final=True)


def _pieces(chunks: Iterator[bytes], label: str, note: Callable[[str], None]) -> Iterator[str]:
    while (chunk := next(chunks, b"")).isascii() and b"\0" not in chunk[:4]:  # as UTF-16 has
        if not chunk:
            return
        yield chunk.decode()
    ahead = b"".join([chunk, *islice(chunks, _CHUNKS_AHEAD)])
    beyond = next(chunks, b"")
    found, rival = _detect(b"".join(_TELLING_LINE.findall(ahead)))
    if found is None:
        raise InputError(f"{label} is a binary file, not text. {_SAVE_AS_UTF8}")
    if found.startswith("Windows-125") or ahead.startswith(codecs.BOM_UTF8):
        _refuse_a_mixture(ahead.rpartition(b"\n")[0] if beyond else ahead)  # whole lines only
    if rival:
        raise InputError(
            f"{label} is not UTF-8, and could be {found} or {rival}, which give other letters. "
            f"{_SAVE_AS_UTF8}"
        )
    if not found.upper().startswith("UTF-8"):
        note(found.upper() if found.lower().startswith("utf") else found)
    yield from codecs.iterdecode(chain([ahead, beyond], chunks), found)


def _detect(sample: bytes) -> tuple[str | None, str | None]:
    """The encoding, and a second one if that is about as likely and gives another text."""
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_ENCODINGS
    )
    best, most = guesses[0]["encoding"], guesses[0]["confidence"]
    shares = {each["encoding"]: each["confidence"] / (most or 1) for each in guesses}
    if best is None or _WESTERN not in shares:
        return best, None
    # The bytes of "naïve" spell a Baltic word too. So the commonest code page wins if any two
    # hold: the choice rests on a letter or two, it is a near tie, or chardet has hardly an idea.
    has_few = sum(byte > 0x97 for byte in set(sample)) <= 2  # quotes and dashes lie below
    is_western = best == _WESTERN or has_few + (shares[_WESTERN] >= 0.6) + (most < 0.05) >= 2
    if is_western and not _ICELANDIC.search(sample):
        return _WESTERN, None
    if not is_western and shares[_WESTERN] < (0.4 if has_few else 0.6):
        return best, None
    text = sample.decode(_WESTERN, "replace")
    near = (name for name, share in shares.items() if name and share >= 0.6)
    return _WESTERN, next((name for name in near if sample.decode(name, "replace") != text), None)


def _refuse_a_mixture(content: bytes) -> None:
    """Nearly any bytes can be read in a code page, so lines of UTF-8 would be garbled."""
    lines = _TELLING_LINE.finditer(content)
    are_utf8 = ((line.start(), "\ufffd" not in line[0].decode(errors="replace")) for line in lines)
    _, is_first = next(are_utf8, (0, True))
    for start, is_utf8 in are_utf8:
        if is_utf8 != is_first:
            raise UnicodeDecodeError("utf-8", content, start, start + 1, "a mixture")
