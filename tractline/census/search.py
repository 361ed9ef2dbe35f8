"""Search the catalog and the Bureau's labels by keyword."""

import re
from collections.abc import Callable, Sequence
from functools import cache

import snowballstemmer

from tractline.census.catalog import CATALOG

#: The Bureau's term for each of some common search words, by their stems.
_SYNONYMS = {"car": "vehicle", "elder": "older", "kid": "children", "poor": "poverty", "senior": "older"}

_get_stem: Callable[[str], str] = cache(snowballstemmer.stemmer("english").stemWord)


def count_matches(words: Sequence[str], text: str) -> int:
    """Return how many of the lowercase `words` start a word of `text`, or share its stem, or are its synonym."""
    text = text.lower()
    stems = set(map(_get_stem, re.findall("[a-z]+", text)))
    return sum(
        bool(re.search(rf"(?<![a-z]){re.escape(word)}", text))
        or not stems.isdisjoint(map(_get_stem, (word, _SYNONYMS.get(_get_stem(word), word))))
        for word in words
    )


def search_catalog(words: Sequence[str]) -> tuple[list[str], int]:
    """Return the names of the catalog's entries that match the most of `words`, and how many they match."""
    counts = {
        name: count_matches(words, f"{name} {entry.label} {entry.description} {entry.source}")
        for name, entry in CATALOG.items()
    }
    if not (best := max(counts.values())) and words:
        return [], 0
    return [name for name, count in counts.items() if count == best], best
