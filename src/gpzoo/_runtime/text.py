"""From the bytes of a user's file to text."""

import chardet

# A few accents cannot tell one code page from another, so any but Windows-1252 has to be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text, in the given encoding or else the one that chardet finds. Raises UnicodeError if it is not text."""
    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise UnicodeError
    return data.decode(encoding).removeprefix("\ufeff")
