"""Reading XLA's call frame, whose layout the header `xla/ffi/api/c_api.h` in jaxlib gives."""

import re
from collections.abc import Iterator
from pathlib import Path

import jax

from gpzoo._native.code import REAL, Buffer, Code, Number

KNOWN_VERSIONS = ("0.3", "0.4", "0.5", "0.6")
"""The versions of XLA's foreign-function interface that have the layout below. The handlers claim the first."""
WORDS = {
    "CallFrame.extension_start": 1,
    "CallFrame.args.args": 9,
    "CallFrame.rets.rets": 14,
    "Buffer.data": 3,
    "Buffer.rank": 4,
    "Buffer.dims": 5,
    "Metadata_Extension.extension_base.type": 1,
    "Metadata_Extension.metadata": 3,
    "Metadata.api_version.struct_size": 1,
    "Metadata.api_version.extension_start": 2,
    "Metadata.api_version.major_version": 3,
    "Metadata.traits": 4,
}
"""The offset, in words of 8 bytes, of each field of XLA's structures that a handler reads or writes."""
_DATA, _RANK, _DIMENSIONS = WORDS["Buffer.data"], WORDS["Buffer.rank"], WORDS["Buffer.dims"]


def stated_version() -> str:
    """Return the version of the interface that jaxlib's header states, or "unknown" if there is no such header."""
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")
    text = header.read_text("utf-8") if header.is_file() else ""
    return ".".join(re.findall(r"^#define XLA_FFI_API_M(?:AJOR|INOR) (\d+)", text, re.MULTILINE)) or "unknown"


class Handler(Code):
    """A routine that XLA can call. All its buffers are float64."""

    def __init__(self) -> None:
        super().__init__()
        # At registration, XLA calls once to learn the handler's version.
        with self.when(self.words[WORDS["CallFrame.extension_start"]], "!=", 0):
            extension = self.words.follow(WORDS["CallFrame.extension_start"])
            # The type of extension is the low half of a word, and the rest is padding. Type 1 asks for metadata.
            with self.when(extension[WORDS["Metadata_Extension.extension_base.type"]] & 0xFFFFFFFF, "==", 1):
                metadata = extension.follow(WORDS["Metadata_Extension.metadata"])
                major, minor = map(int, KNOWN_VERSIONS[0].split("."))
                metadata[WORDS["Metadata.api_version.struct_size"]] = 24
                metadata[WORDS["Metadata.api_version.extension_start"]] = 0
                metadata[WORDS["Metadata.api_version.major_version"]] = major + (minor << 32)  # They share a word.
                metadata[WORDS["Metadata.traits"]] = 0
                self.leave()
        self._inputs = self.words.follow(WORDS["CallFrame.args.args"])
        self._outputs = self.words.follow(WORDS["CallFrame.rets.rets"])

    def problems(self, arguments: int, results: int) -> Iterator[None]:
        """Loop over a batch of problems, pointing `argument` and `result` at each in turn.

        Under `jax.vmap` every buffer has the batch's axes in front. One more argument, after the routine's own, holds
        a single number for each problem, so its shape is the batch's. A result after the routine's own is working
        memory, which all the problems share so that it stays in the processor's cache.
        """
        batch = self._inputs.follow(arguments)
        self._batch_rank, count = batch[_RANK], self._size(batch, 0)
        buffers = [*map(self._inputs.follow, range(arguments)), *map(self._outputs.follow, range(results))]
        strides = [self._size(buffer, self._batch_rank) for buffer in buffers]
        for index in self.range(count):
            starts = [b.follow(_DATA, REAL).after(index * stride) for b, stride in zip(buffers, strides, strict=True)]
            self._arguments, self._results = starts[:arguments], starts[arguments:]
            yield

    def _size(self, buffer: Buffer, first_axis: Number | int) -> Number:
        size = self.variable(1)
        for axis in self.range(buffer[_RANK], start=first_axis):
            size.set(size * buffer.follow(_DIMENSIONS)[axis])
        return size + 0

    def argument(self, index: int, *row: int) -> Buffer:
        return Buffer(self.builder, self._arguments[index].pointer, row)

    def result(self, index: int, *row: int) -> Buffer:
        return Buffer(self.builder, self._results[index].pointer, row)

    def scratch(self, *row: int) -> Buffer:
        return self._outputs.follow(len(self._results)).follow(_DATA, REAL, row)

    def length(self, argument: int, axis: int = 0) -> Number:
        return self._inputs.follow(argument).follow(_DIMENSIONS)[self._batch_rank + axis]
