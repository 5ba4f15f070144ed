"""Reading XLA's call frame, whose layout `xla/ffi/api/c_api.h` in jaxlib gives. XLA keeps it stable for a version."""

from gpzoo._native.routines.code import REAL, Buffer, Code, Number

_API_VERSION = 3 << 32  # major 0, minor 3, as two 32-bit integers
_EXTENSION, _ARGUMENTS, _RESULTS = 1, 9, 14  # words of a call frame
_DATA, _DIMENSIONS = 3, 5  # words of a buffer's description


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

    def argument(self, index: int, *row: int) -> Buffer:
        return self.words.follow(_ARGUMENTS).follow(index).follow(_DATA, REAL, row)

    def result(self, index: int, *row: int) -> Buffer:
        return self.words.follow(_RESULTS).follow(index).follow(_DATA, REAL, row)

    def length(self, argument: int, axis: int = 0) -> Number:
        return self.words.follow(_ARGUMENTS).follow(argument).follow(_DIMENSIONS)[axis]
