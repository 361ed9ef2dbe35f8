"""Reject a code whose meaning differs between the vintages that use it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from tractline.census.labels import Labels, find_counterparts, is_same_measure
from tractline.errors import TractlineError, format_examples


def validate_code_stability(uses: Mapping[str, Sequence[int]], get_labels: Callable[[str, int], Labels]) -> list[str]:
    """Raise if a code's label changes across its vintages in `uses`. Return a note on the codes that lack labels."""
    unchecked = []
    for code, vintages in uses.items():
        known = {vintage: labels for vintage in sorted(vintages) if code in (labels := get_labels(code, vintage))}
        if len(known) < len(vintages):
            unchecked.append(code)
        latest = max(known, default=0)
        for vintage in known:
            if not is_same_measure(code, known[vintage], known[latest]):
                change = f'In {vintage} it is "{known[vintage][code]}", and in {latest} "{known[latest][code]}".'
                raise TractlineError(f"{code} changes its meaning. {change} {_suggest_definition(code, known)}")
    if not unchecked:
        return []
    return [f"Not every vintage has labels to show that these keep their meaning: {format_examples(unchecked)}."]


def _suggest_definition(code: str, known: Mapping[int, Labels]) -> str:
    """Return a hint with the definition, by range of vintages, that has the latest meaning of `code`."""
    latest = max(known)
    codes = {}
    for vintage, labels in known.items():
        is_same = is_same_measure(code, labels, known[latest])
        codes[vintage] = code if is_same else next(iter(find_counterparts(code, known[latest][code], labels)), "?")
    entries = []
    for equivalent, run in groupby(codes, codes.__getitem__):
        years = list(run)
        span = f"{years[0]}-{years[-1]}" if len(years) > 1 else years[0]
        entries.append(f'"{span}" = "{equivalent}"')
    missing = " No line was found where it says ?: leave that vintage out." if "?" in codes.values() else ""
    return f"For the meaning of {latest}, write under [variables]: my_name = {{ {', '.join(entries)} }}{missing}"
