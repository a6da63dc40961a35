"""Bytes to text, in one pass: the encoding is found from the content, and lines end in "\\n"."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

from gradewell._core.errors import InputError
from gradewell._data.readers.limits import line_error

_SAVE_AS_UTF8 = 'Save the file as UTF-8 (in Excel, "CSV UTF-8").'

_MARKS = {  # UTF-32 first, since its little-endian mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SIGNATURES = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"PAR1\x15": "is a Parquet file. Pass pandas.read_parquet(...) as the data, or save as JSONL.",
    b"%PDF-": "is a PDF document. Save its data as JSONL, CSV or xlsx.",
}
_PUNCTUATION = re.compile(r'[ \t\r\n,;"{}]')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# How other code pages look when read as Windows-1252: long runs of accented letters, and
# capitals or symbols inside lower-case words.
_GARBLED = re.compile(
    r"[^\x00-\x7f\xa0—–…•·]{4,}"
    r"|(?<=[a-z])[À-ÖØ-ÞŠŽŒŸ‚ƒ„ˆ]"
    r"|(?<=[a-z])[¡-¬¯-³¶¸-¿†‡‰‹›˜](?=[a-z])"
)


class _UndecodableError(Exception):
    """The text cannot go on. The argument gives the cause."""


def decode(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    """The text of a file, in pieces. Its first chunk must be large enough to show the encoding."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    try:
        for piece in _decode(chunks, label):
            if text := newlines.decode(piece):
                line += text.count("\n")
                yield text
    except _UndecodableError as error:
        line += len(newlines.decode("", final=True))
        raise line_error(label, line, f"{error} {_SAVE_AS_UTF8}") from None
    yield newlines.decode("", final=True)


def _decode(chunks: Iterator[bytes], label: str) -> Iterator[str]:
    chunk = next(chunks, b"")
    mark = next((mark for mark in _MARKS if chunk.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or _unmarked_encoding(chunk)
    _refuse_binary(chunk, encoding, label)
    undecided = not mark and encoding == "utf-8"  # until the first byte outside ASCII
    decoder = codecs.getincrementaldecoder(encoding)()
    chunk = chunk[len(mark) :]
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            valid = error.object[: error.start].decode(encoding)
            yield valid
            if not (undecided and valid.isascii()):
                raise _UndecodableError(
                    f"byte 0x{error.object[error.start]:02X} is not valid {encoding.upper()}, "
                    "though the text before it is: the file mixes encodings or is cut off."
                ) from None
            yield from _western(error.object[error.start :] + next(chunks, b""), chunks, valid)
            return
        undecided = undecided and text.isascii()
        yield text
        if not chunk:
            return
        chunk = next(chunks, b"")


def _unmarked_encoding(head: bytes) -> str:
    """UTF-16 shows in the zero half of its spaces, punctuation and line breaks."""
    zeros = head.count(0)
    if not zeros or (zeros * 20 < len(head) and _is_utf8(head)):  # at most a stray zero byte
        return "utf-8"
    little, big = (
        len(_PUNCTUATION.findall(head.decode(encoding, "replace")))
        for encoding in ("utf-16-le", "utf-16-be")
    )
    if little == big:
        return "utf-8"
    return "utf-16-le" if little > big else "utf-16-be"


def _is_utf8(data: bytes) -> bool:
    """Whether the bytes are UTF-8, apart from a last character that may be cut off."""
    return "\ufffd" not in data.decode("utf-8", "replace")[:-1]


def _refuse_binary(head: bytes, encoding: str, label: str) -> None:
    for signature, problem in _SIGNATURES.items():
        if head.startswith(signature):
            raise InputError(f"{label} {problem}")
    text = head[:8192].decode(encoding, "replace")
    if len(_CONTROL.findall(text)) > 2 + len(text) // 20:
        raise InputError(f"{label} is a binary file, not text. {_SAVE_AS_UTF8}")


def _western(first: bytes, rest: Iterable[bytes], before: str) -> Iterator[str]:
    """Read on as Windows-1252, unless that would plainly garble the text."""
    text = before[-1:] + first.decode("cp1252", "replace")
    accented = sum(byte > 0x7F for byte in first)
    if sum(map(len, _GARBLED.findall(text))) * 5 > accented:
        raise _UndecodableError("the text is neither Unicode nor Western European (Windows-1252).")
    yield from _western_chunk(first)
    for chunk in rest:
        yield from _western_chunk(chunk)


def _western_chunk(chunk: bytes) -> Iterator[str]:
    text = chunk.decode("cp1252", "replace")
    # An unassigned byte, or what UTF-8 makes of an accented letter, a dash or a curly quote.
    if foreign := re.search(rb"[\x81\x8d\x8f\x90\x9d]|\xc3[\xa1-\xbf]|\xe2\x80[\x90-\xa6]", chunk):
        yield text[: foreign.start()]
        raise _UndecodableError("the text mixes encodings, or has one that cannot be told.")
    yield text
