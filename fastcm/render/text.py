"""Users' text, made safe to print."""

# Controls, line separators, direction marks and the lone surrogates of file names that are not UTF-8.
_HIDDEN = (
    *range(0x20),
    *range(0x7F, 0xA0),
    0x061C,
    0x200E,
    0x200F,
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
)
_SPELT = {code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}" for code in _HIDDEN}
_SPELT |= {0x09: "\\t", 0x0A: "\\n", 0x0D: "\\r"}


def printable(text: str) -> str:
    """Spell out the characters that could move the cursor, start an escape sequence or reorder a line."""
    return text if text.isprintable() else text.translate(_SPELT)
