"""Decode the user's text files."""

import chardet

from tractline.errors import TractlineError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def detect_encoding(data: bytes) -> str:
    """Return the encoding of `data`: Unicode, with or without a byte-order mark, or Windows-1252."""
    result = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    if not result["encoding"]:
        raise TractlineError("the file contains a NUL byte or other binary data. Save it as UTF-8 text.")
    return result["encoding"]


def decode_text(data: bytes) -> str:
    return data.decode(detect_encoding(data), errors="replace")
