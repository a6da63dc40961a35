"""A user's file as text. Where it is not UTF-8, chardet says which encoding it has."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from gradewell._core.errors import InputError

_SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'
_WESTERN = "cp1252"
_ENCODINGS = (  # Unicode, and the Windows code pages
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5hkscs"),
)
_SAMPLE_SIZE = 2**20

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NON_ASCII_LINE = re.compile(rb"[\x80-\xff][^\n]*")
_LONG_ASCII = re.compile(rb"(?<![\x00-\x7f])([\x00-\x7f]{30})[\x00-\x7f]+([\x00-\x7f]{30})")
_UTF8_AS_WESTERN = re.compile("Ã[¡-¿]|â€")  # an accented letter; a dash or a curly quote


def decode(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    """The text in pieces, with lines that end in "\\n". All before a fault is yielded first."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    try:
        for piece in _pieces(chunks, label):
            if text := newlines.decode(piece):
                line += text.count("\n")
                yield text
    except UnicodeError:
        line += len(newlines.decode("", final=True))
        problem = "the encoding changes here: the file mixes encodings, or is cut off."
        raise InputError(f"{label}, line {line}: {problem} {_SAVE_AS_UTF8}") from None
    yield newlines.decode("", final=True)


def _pieces(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    chunk = next(chunks, b"")
    head = chunk[:8192]
    is_narrow = len(_CONTROL_BYTE.findall(head)) <= 2 + len(head) // 20  # not UTF-16, nor binary
    while is_narrow and chunk and chunk.isascii():
        yield chunk.decode()
        chunk = next(chunks, b"")
    # chardet would agree, but takes 85 ms and 34 MB to load.
    if is_narrow and _starts_as_utf8(chunk):
        yield from _decoded(chain([chunk.removeprefix(codecs.BOM_UTF8)], chunks), "utf-8")
        return
    import tempfile

    with tempfile.SpooledTemporaryFile(_SAMPLE_SIZE) as ahead:
        encoding = _detected(_sample(chunk, chunks, ahead) if is_narrow else chunk)
        if encoding is None:
            raise InputError(f"{label} is a binary file, not text. {_SAVE_AS_UTF8}")
        ahead.seek(0)
        again = iter(lambda: ahead.read(len(chunk)), b"")
        yield from _decoded(chain([chunk], again, chunks), encoding)


def _starts_as_utf8(chunk: bytes) -> bool:
    found = _NON_ASCII_LINE.search(chunk)
    return not found or "\ufffd" not in found[0].decode(errors="replace")


def _sample(first: bytes, rest: Iterator[bytes], ahead: IO[bytes]) -> bytes:
    """All bytes that are not ASCII, with the words round them. What is read is kept in `ahead`."""
    sample = _LONG_ASCII.sub(rb"\1\2", first)
    while len(sample) < _SAMPLE_SIZE and (chunk := next(rest, b"")):
        ahead.write(chunk)
        if not chunk.isascii():
            sample += _LONG_ASCII.sub(rb"\1\2", chunk)
    return sample


def _detected(sample: bytes) -> str | None:
    import chardet

    ranked = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=_ENCODINGS,
        max_bytes=len(sample),
        compat_names=False,
    )
    # The bytes of "naïve" spell a Baltic word too. So Windows-1252 wins a close call, and any
    # that rests on one or two letters.
    letters = sum(byte > 0x97 for byte in set(sample))  # quotes and dashes lie below
    bar = 0.6 * ranked[0]["confidence"] if letters > 2 else 0
    close = [each["encoding"] for each in ranked if each["confidence"] >= bar]
    return _WESTERN if _WESTERN in close else close[0]


def _decoded(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """The text up to the first place that is not in the encoding, and then a UnicodeError."""
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chunks:
        try:
            text = decoder.decode(chunk)
        except UnicodeDecodeError as error:
            yield decoder.decode(chunk[: error.start - len(error.object)])
            raise
        if encoding == _WESTERN and (mixed := _UTF8_AS_WESTERN.search(text)):
            yield text[: mixed.start()]
            raise UnicodeError
        yield text
    decoder.decode(b"", final=True)
