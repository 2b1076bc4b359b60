"""A file's text in pieces, and the blocks of untyped cells that the text formats cut from them."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardflow.errors import InputError

LONGEST_RECORD = 64 << 20
_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd", b"\x50\x2a\x4d": "zstd"}


@dataclass(frozen=True)
class Block:
    cells: pa.Table
    """Rows whose columns hold the file's own text."""
    rows: int
    """Their number, which a table without columns forgets."""
    line_of: Callable[[int], int]
    """The line of the file on which a row starts."""


class Text:
    """A window that moves over a file's text, as valid UTF-8."""

    def __init__(self, stream: pa.NativeFile, name: str, encoding: str | None) -> None:
        self.name = name
        self.window = b""
        self.line = 1
        self.ended = False
        self._stream = stream
        self._encoding = encoding or "utf-8"
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self._started = False

    def extend(self, size: int) -> None:
        """Adds about `size` bytes to the window."""
        if len(self.window) > LONGEST_RECORD:
            raise self.error(self.line, f"a record is longer than {LONGEST_RECORD >> 20} MiB, or is never closed")
        size = min(size, LONGEST_RECORD + 1 - len(self.window))
        data = self._stream.read(size)
        self.ended = len(data) < size
        try:
            text = self._decoder.decode(data, self.ended)
            if text and not self._started:
                self._started, text = True, text.removeprefix("\ufeff")
            self.window += text.encode()
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise self.error(
                self.line + count_lines(self.window + before),
                f"the text is not {self._encoding}: set `encoding` to the file's own, such as cp1252 or utf-16",
            ) from None

    def take(self, size: int) -> bytes:
        """Removes the window's first bytes and returns them."""
        taken, self.window = self.window[:size], self.window[size:]
        self.line += count_lines(taken)
        return taken

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")


@contextmanager
def open_bytes(path: Path) -> Iterator[pa.NativeFile]:
    """The file's content, decompressed. Servers decompress some files and keep their names, so the name cannot tell."""
    with pa.OSFile(str(path)) as file:
        compression = _COMPRESSIONS.get(file.read(3))
        file.seek(0)
        yield pa.CompressedInputStream(file, compression) if compression else file


def line_ends(data: bytes) -> npt.NDArray[np.bool_]:
    characters = np.frombuffer(data, np.uint8)
    ends: npt.NDArray[np.bool_] = characters == ord("\n")
    if b"\r" in data:
        ends |= (characters == ord("\r")) & ~np.append(ends[1:], False)
    return ends


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(line_ends(data)))


def literal_pattern(text: bytes) -> str:
    """Matches exactly these bytes, in RE2 and in Python."""
    return "".join(f"\\x{byte:02x}" for byte in text)


def arrow_buffer(*parts: bytes) -> pa.Buffer:
    """A copy that Arrow's threads can release without the interpreter, which may be shutting down by then."""
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return buffer


def bytes_of(cells: pa.StringArray) -> tuple[npt.NDArray[np.uint8], npt.NDArray[np.int32]]:
    """The characters of all cells, and where in them each cell starts and the last one ends."""
    _, offsets, characters = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, cells.offset * 4)
    return np.frombuffer(characters or b"", np.uint8, int(bounds[-1])), bounds


def shown(value: object) -> str:
    """A user's value, short and on one line, for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def arrow_array(values: npt.NDArray[Any], valid: npt.NDArray[np.bool_] | None = None) -> pa.Array:
    """Like `pa.array`, which imports pandas on its first call and so doubles the time of a small run."""
    mask = None if valid is None or valid.all() else _bits(valid)
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [mask, data])


def segments(data: bytes, bounds: npt.NDArray[np.int32], type: pa.DataType) -> pa.Array:
    """The stretches of `data` between consecutive bounds, without a copy."""
    return pa.Array.from_buffers(type, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def one_cell(data: bytes) -> pa.Array:
    return segments(data, np.array([0, len(data)], np.int32), pa.binary())


def _bits(values: npt.NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(values, bitorder="little"))
