"""The one exception that Kairo raises for a fault of its user's."""

import difflib
from collections.abc import Iterable


class KairoError(Exception):
    """A fault in the user's input or set-up. The message names the cause."""


class SizeError(KairoError):
    """The sizes of a call's arguments do not fit the scene, or each other."""


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """A hint that names the candidate nearest to `word`, or "" if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(candidates)}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def suggest(word: str, candidates: Iterable[str]) -> str:
    """A hint for a word out of a short list: the nearest candidate, or else all of them."""
    names = list(candidates)
    return did_you_mean(word, names) or (
        f"expected one of: {', '.join(names)}" if names else "there are none"
    )
