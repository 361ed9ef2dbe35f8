"""Infer from the Bureau's labels whether a code has the same meaning in two vintages, and whether it is in dollars.

A label is a path such as `Percent!!PLACE OF BIRTH!!Total population!!Foreign born`. From year to year the
Bureau rewords its segments and adds or drops some, so labels are compared as weighted sets of words.
"""

import re
from collections.abc import Mapping
from functools import cache

from tractline.census.codes import get_table_id, get_table_kind

#: A vintage's labels by code.
Labels = Mapping[str, str]

_KIND_OF_VALUE = re.compile(r"(?:percent estimate|estimate|percent|number)(?:!!estimate)?!!")
_DOLLAR_YEAR = re.compile(r"\((?:in )?(?:\d{4} )?(?:inflation.adjusted )?dollars\)")
_IGNORED = {"a", "an", "and", "by", "for", "from", "in", "of", "or", "the", "to", "at", "total", "percent", "year", ""}
_SYNONYMS = {"spouse": "partner", "wife": "partner", "husband": "partner"}
_AMOUNT = re.compile(
    r"\b(median|mean|aggregate|per capita|quartile)\b.*\b(dollars|income|earnings|rent|value|costs?|price|taxes)\b"
    r"|income quintile upper"
)
_NEGATIONS = {"no", "not", "non", "without"}


@cache
def _parse_label(label: str) -> tuple[frozenset[str], ...]:
    text = _DOLLAR_YEAR.sub("", _KIND_OF_VALUE.sub("", label.lower(), count=1))
    segments = (re.findall(r"[a-z]+|\d+(?:\.\d+)?", segment.replace(",", "")) for segment in text.split("!!"))
    words = ({_SYNONYMS.get(word, word.removesuffix("s")) for word in segment} - _IGNORED for segment in segments)
    return tuple(frozenset(segment) for segment in words if segment)


def _compute_jaccard(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / len(a | b) if a | b else 1.0


def _classify_unmatched(segments: tuple[frozenset[str], ...], words: frozenset[str]) -> list[bool]:
    """Return, for each of `segments` that has no rewording among `words`, whether it names a population."""
    differences = [segment - words for segment in segments]
    return [
        "population" in segment
        for segment, missing in zip(segments, differences, strict=True)
        if len(missing) > 0.4 * len(segment) or any(word[0].isdigit() or word in _NEGATIONS for word in missing)
    ]


def _compute_similarity(first: str, second: str) -> float:
    """Return a score from 0, for labels of different measures, to 1, for labels with the same words."""
    a, b = _parse_label(first), _parse_label(second)
    if not (a and b):
        # A bare "Total" is a weak match for anything.
        return 1.0 if a == b else 0.01
    words_a, words_b = frozenset().union(*a), frozenset().union(*b)
    only_a, only_b = _classify_unmatched(a, words_b), _classify_unmatched(b, words_a)
    # Segments may be added, dropped, split or merged, but not replaced by others of their kind.
    if not set(only_a).isdisjoint(only_b) or a[-1].isdisjoint(b[-1]):
        return 0.0
    return (_compute_jaccard(a[-1], b[-1]) + 2 * _compute_jaccard(words_a, words_b)) / 3


def find_counterparts(code: str, label: str, labels: Labels) -> list[str]:
    """Return the codes of the table of `code` whose entries in `labels` are most similar to `label`."""
    scores = {other: _compute_similarity(label, labels[other]) for other in _list_table_codes(code, labels)}
    best = max(scores.values(), default=0.0)
    return [other for other, score in scores.items() if score == best > 0]


def is_same_measure(code: str, first: Labels, second: Labels) -> bool:
    """Return whether `code` is the best match for its own label, from `first` to `second` or the reverse."""
    if _parse_label(first[code]) == _parse_label(second[code]):
        return True
    # A line that has the same parent line in both vintages changes when its parent does.
    parents = _find_parents(code, first) & _find_parents(code, second)
    if not all(is_same_measure(parent, first, second) for parent in parents):
        return False
    return any(code in find_counterparts(code, a[code], b) for a, b in [(first, second), (second, first)])


def _find_parents(code: str, labels: Labels) -> set[str]:
    path = _parse_label(labels[code])[:-1]
    return {other for other in _list_table_codes(code, labels) if path and _parse_label(labels[other]) == path}


def _list_table_codes(code: str, labels: Labels) -> list[str]:
    table = f"{get_table_id(code)}_"
    return [other for other in labels if other.startswith(table) and other.endswith("P") == code.endswith("P")]


def is_money(code: str, label: str, concept: str = "") -> bool:
    """Return whether a line is an amount of dollars, and not a count of households in a bracket of dollars."""
    # Only a detailed table holds one kind of value, so that its title says what each line is.
    title = concept.lower().partition(" by ")[0] if get_table_kind(code) == "detailed" else ""
    amounts = [segment for segment in (*label.lower().split("!!"), title) if _AMOUNT.search(segment)]
    return bool(amounts) and not code.endswith("P") and not re.search(r"percent|share|ratio\b", " ".join(amounts))
