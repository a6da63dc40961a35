"""The body of an export request, unpacked and decoded within limits."""

import gzip
import io
import zlib

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.processes import limit_memory
from gradewell._data.traces.otlp import Batch, UndecodableError, from_json, from_protobuf

ENCODINGS = ("identity", "gzip", "deflate")
MOST_BYTES = 64 * 2**20  # unpacked
MOST_SPANS = 250_000
_MOST_MEMORY = 2**30  # a span of two bytes takes a hundred times that once it is parsed


class TooLargeError(InputError):
    """A body is past a limit."""


class Body(msgspec.Struct, frozen=True):
    content: bytes
    is_json: bool
    encoding: str

    def decoded(self, most_bytes: int) -> Batch:
        if len(self.content) > most_bytes:
            raise TooLargeError
        if len(content := self._unpacked(most_bytes + 1)) > most_bytes:
            raise TooLargeError
        if not content:
            return Batch()
        batch = from_json(content) if self.is_json else from_protobuf(content)
        if len(batch.spans) > MOST_SPANS:
            raise TooLargeError
        return batch

    def decoded_in_a_child(self) -> bytes:
        """The batch as JSON, which is quicker to pass than its pickle. It caps this process."""
        limit_memory(_MOST_MEMORY)
        try:
            return msgspec.json.encode(self.decoded(MOST_BYTES))
        except MemoryError:
            pass  # first let go of what filled it
        raise TooLargeError

    def _unpacked(self, most_bytes: int) -> bytes:
        if self.encoding == "identity":
            return self.content
        try:
            if self.encoding == "gzip":
                return gzip.GzipFile(fileobj=io.BytesIO(self.content)).read(most_bytes)
            stream = zlib.decompressobj()
            content = stream.decompress(self.content, most_bytes)
            if len(content) < most_bytes and not stream.eof:
                raise EOFError("it is cut short")
            return content
        except (OSError, EOFError, zlib.error) as error:
            raise UndecodableError(f"The body is not valid {self.encoding}: {error}.") from None
