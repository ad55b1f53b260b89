"""Makes a learner's text fit for a terminal and a UTF-8 file."""

import re

MAX_NAME_CHARACTERS = 200

# Controls, line and paragraph separators, the marks that reorder text, and surrogates.
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escapes, and does not drop, what cannot be shown, so that names that differ still do."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def brief(name: str) -> str:
    """A name for a message. A long one keeps both of its ends."""
    half = MAX_NAME_CHARACTERS // 2
    return one_line(name if len(name) <= MAX_NAME_CHARACTERS else f"{name[:half]}...{name[-half:]}")
