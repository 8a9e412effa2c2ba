"""Text as editors save it."""

import codecs

from kairo_tool.errors import KairoError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)


def decode(data: bytes, name: str) -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, and turn every line end into a line feed."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "UTF-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = _with_line_feeds(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise KairoError(
            f"{name} is not {encoding} text: line {line} holds the byte 0x{data[error.start]:02x}; "
            "save it as UTF-8"
        ) from None
    if "\0" in text:
        raise KairoError(
            f"{name} holds zero bytes, so it is binary, or UTF-16 with no byte-order mark; save it as UTF-8"
        )
    return _with_line_feeds(text.lstrip("\N{ZERO WIDTH NO-BREAK SPACE}"))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
