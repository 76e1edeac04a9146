"""Tell segbench's own unchanged pictures and models from files that someone made or edited.

A sealed file carries a hash of its other bytes, in a comment that its format allows. Any edit breaks the seal, even
in a program that keeps the comment.
"""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

KEY = b"segbench_sha256"
BYTES_IN_A_READ = 1 << 22


def _png_text(value: bytes) -> bytes:
    text = KEY + b"\0" + value
    return len(text).to_bytes(4) + b"tEXt" + text + zlib.crc32(b"tEXt" + text).to_bytes(4)


def _jpeg_comment(value: bytes) -> bytes:
    text = KEY + b" " + value
    return b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text


def _onnx_property(value: bytes) -> bytes:
    """One more of the model's metadata_props, its field 14. Protobuf merges fields that are appended."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    return field(14, field(1, KEY) + field(2, value))


@dataclass(frozen=True)
class Format:
    comment: Callable[[bytes], bytes]
    ending: bytes  # which has to stay last, after the comment

    def seal_for(self, parts: Iterable[bytes | memoryview]) -> bytes:
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        return self.comment(digest.hexdigest().encode()) + self.ending


FORMATS = {
    ".png": Format(_png_text, b"\0\0\0\0IEND\xaeB`\x82"),
    ".jpg": Format(_jpeg_comment, b"\xff\xd9"),
    ".tif": Format(lambda value: KEY + value, b""),  # readers follow offsets, and never reach what is appended
    ".json": Format(lambda value: b', "' + KEY + b'": "' + value + b'"', b"}"),
    ".onnx": Format(_onnx_property, b""),
}


def sealed(content: bytes, file: Path) -> bytes:
    """`content` with a seal, in the format that the name of `file` stands for."""
    form = FORMATS[file.suffix.lower()]
    body = memoryview(content)[: len(content) - len(form.ending)]
    return b"".join([body, form.seal_for([body])])


def seal_in_place(file: Path) -> None:
    """For a file that may be too large for memory."""
    form = FORMATS[file.suffix.lower()]
    with file.open("rb+") as stream:
        seal = form.seal_for(_opening(stream, file.stat().st_size - len(form.ending)))
        stream.write(seal)


def may_replace(file: Path) -> bool:
    """Whether writing `file` would lose nothing that segbench cannot make again."""
    if not file.is_file():
        return not file.exists()
    form, size = FORMATS[file.suffix.lower()], file.stat().st_size
    with file.open("rb") as stream:
        return not size or form.seal_for(_opening(stream, size - len(form.seal_for([])))) == stream.read()


def _opening(stream: BinaryIO, length: int) -> Iterator[bytes]:
    for start in range(0, length, BYTES_IN_A_READ):
        yield stream.read(min(BYTES_IN_A_READ, length - start))
