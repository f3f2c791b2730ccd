"""Keeps users' text from steering a terminal, or from reordering the text around it."""

import re

_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # C0 without tab and line feed, and C1
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # Unicode's Bidi_Control
    r"\u2028\u2029\ud800-\udfff]"  # line and paragraph separators, and halves of a pair
)


def without_controls(text: str) -> str:
    """Each becomes the replacement character, so that a reader sees that something was there."""
    return _CONTROLS.sub("\ufffd", text)


def one_line(text: str) -> str:
    return text if text.isprintable() else without_controls(re.sub(r"[\t\r\n]+", " ", text))


def escaped_json(document: str) -> str:
    """With the same values. JSON's own rules escape only C0."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", document)
