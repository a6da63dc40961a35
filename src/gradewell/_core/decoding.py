"""A user's file as text, in the encoding that chardet finds."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain, islice

from gradewell._core.errors import InputError

_SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
_ENCODINGS = (  # Unicode, and the Windows code pages
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs"),
)
_WESTERN = "Windows-1252"
_CHUNKS_AHEAD = 16
_TELLING_LINE = re.compile(rb"^[^\n\0\x80-\xff]*+[^\n]+\n?", re.MULTILINE)  # that is not ASCII


def decode(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    """The text in pieces, with lines that end in "\\n"."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    try:
        for piece in _pieces(chunks, label):
            if text := newlines.decode(piece):
                line += text.count("\n")
                yield text
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        problem = "the encoding changes here: the file mixes encodings, or is cut off."
        raise InputError(f"{label}, line {line}: {problem} {_SAVE_AS_UTF8}") from None
    yield newlines.decode("", final=True)


def _pieces(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    while (chunk := next(chunks, b"")).isascii() and b"\0" not in chunk[:4]:  # as UTF-16 has
        if not chunk:
            return
        yield chunk.decode()
    import chardet

    ahead = b"".join([chunk, *islice(chunks, _CHUNKS_AHEAD)])
    beyond = next(chunks, b"")
    sample = b"".join(_TELLING_LINE.findall(ahead))
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample), include_encodings=_ENCODINGS
    )
    # The bytes of "naïve" spell a Baltic word too. So the commonest code page wins a near tie,
    # and any choice that rests on one or two letters.
    letters = sum(byte > 0x97 for byte in set(sample))  # quotes and dashes lie below
    bar = 0.6 * guesses[0]["confidence"] if letters > 2 else 0
    near = [each["encoding"] for each in guesses if each["confidence"] >= bar]
    found = _WESTERN if _WESTERN in near else near[0]
    if found is None:
        raise InputError(f"{label} is a binary file, not text. {_SAVE_AS_UTF8}")
    if found.startswith("Windows-125") or ahead.startswith(codecs.BOM_UTF8):
        _refuse_a_mixture(ahead.rpartition(b"\n")[0] if beyond else ahead)  # whole lines only
    yield from codecs.iterdecode(chain([ahead, beyond], chunks), found)


def _refuse_a_mixture(content: bytes) -> None:
    """Nearly any bytes can be read in a code page, so lines of UTF-8 would be garbled."""
    lines = _TELLING_LINE.finditer(content)
    are_utf8 = ((line.start(), "\ufffd" not in line[0].decode(errors="replace")) for line in lines)
    _, is_first = next(are_utf8, (0, True))
    for start, is_utf8 in are_utf8:
        if is_utf8 != is_first:
            raise UnicodeDecodeError("utf-8", content, start, start + 1, "a mixture")
