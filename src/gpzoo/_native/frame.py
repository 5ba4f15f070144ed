"""Reading XLA's call frame, whose layout `xla/ffi/api/c_api.h` in jaxlib gives. XLA keeps it stable for a version."""

from collections.abc import Iterator

from gpzoo._native.code import REAL, Buffer, Code, Number

_API_VERSION = 3 << 32  # major 0, minor 3, as two 32-bit integers
_EXTENSION, _ARGUMENTS, _RESULTS = 1, 9, 14  # words of a call frame
_DATA, _RANK, _DIMENSIONS = 3, 4, 5  # words of a buffer's description


class Handler(Code):
    """A routine that XLA can call. All its buffers are float64."""

    def __init__(self) -> None:
        super().__init__()
        # At registration, XLA calls once to learn the handler's version.
        with self.when(self.words[_EXTENSION], "!=", 0):
            extension = self.words.follow(_EXTENSION)
            # The kind of extension is the low half of a word, and the rest is padding.
            with self.when(extension[1] * (1 << 32), "==", 1 << 32):
                metadata = extension.follow(3)
                metadata[1], metadata[2], metadata[3], metadata[4] = 24, 0, _API_VERSION, 0
                self.leave()

    def problems(self, arguments: int, results: int) -> Iterator[None]:
        """Loop over a batch of problems, pointing `argument` and `result` at each in turn.

        Under `jax.vmap` every buffer has the batch's axes in front. One more argument, after the routine's own, holds
        a single number for each problem, so its shape is the batch's. A result after the routine's own is working
        memory, which all the problems share so that it stays in the processor's cache.
        """
        inputs, outputs = self.words.follow(_ARGUMENTS), self.words.follow(_RESULTS)
        self._batch_rank, count = inputs.follow(arguments)[_RANK], self._size(inputs.follow(arguments), 0)
        buffers = [*map(inputs.follow, range(arguments)), *map(outputs.follow, range(results))]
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
        return self.words.follow(_RESULTS).follow(len(self._results)).follow(_DATA, REAL, row)

    def length(self, argument: int, axis: int = 0) -> Number:
        return self.words.follow(_ARGUMENTS).follow(argument).follow(_DIMENSIONS)[self._batch_rank + axis]
