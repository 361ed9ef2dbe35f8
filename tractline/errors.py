"""The user-facing error type, and helpers that format its messages."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class TractlineError(Exception):
    """An error in the input or its source. The message is printed without a traceback."""


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of a TractlineError raised in the block."""
    try:
        yield
    except TractlineError as error:
        error.args = (f"{prefix}: {error}",)
        raise


def suggest_name(word: str, known: Iterable[str], max_choices: int = 20) -> str:
    """Return a hint with the closest match for `word` in `known`, else all of `known`, up to `max_choices` names."""
    by_lowercase = {str(name).lower(): str(name) for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    if nearest:
        return f' Did you mean "{by_lowercase[nearest[0]]}"?'
    return f" Choose from {', '.join(by_lowercase.values())}." if 0 < len(by_lowercase) <= max_choices else ""


def validate_choice(noun: str, word: str, known: Collection[str]) -> None:
    if word not in known:
        raise TractlineError(f'unknown {noun} "{word}".{suggest_name(word, known)}')


def format_examples(values: Iterable[object], limit: int = 3) -> str:
    """Return the first `limit` values and the count of the rest."""
    texts = [str(value) for value in values]
    suffix = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + suffix


def format_count(number: int, noun: str) -> str:
    """Return `number` with `noun` in the right plural, as in "3 rows" or "1 row"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
