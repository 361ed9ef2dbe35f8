"""The tables of brackets from which the Bureau's medians are interpolated."""

from collections.abc import Sequence
from typing import NamedTuple

#: The lower bounds of the brackets. Those of income and value are in thousands of dollars.
_INCOME = (0, *range(10, 51, 5), 60, 75, 100, 125, 150, 200)
_VALUE = (0, *range(10, 41, 5), *range(50, 101, 10), 125, 150, 175, 200, 250, 300, 400, 500, 750, 1000, 1500, 2000)
_RENT = (0, *range(100, 801, 50), 900, 1000, 1250, 1500, 2000, 2500, 3000, 3500)
_AGE = (0, 5, 10, 15, 18, 20, 21, 22, *range(25, 61, 5), 62, 65, 67, 70, 75, 80, 85)


class BracketTable(NamedTuple):
    """The ACS lines that each bracket sums, its lower bound, and the design factor of the median's standard error."""

    lines: list[list[str]]
    lower_bounds: Sequence[float]
    design_factor: float


def get_bracket_table(code: str, vintage: int) -> BracketTable | None:
    """Return the brackets of the median `code`, or None if they are not known."""
    bounds: Sequence[float]
    match code:
        case "B19013_001" | "B19113_001":
            table = "B19001" if code == "B19013_001" else "B19101"
            first_lines, bounds, design_factor = [2], [1000 * bound for bound in _INCOME], 1.5
        case "B25077_001":
            bounds = [1000 * bound for bound in (_VALUE if vintage >= 2015 else _VALUE[:-2])]
            table, first_lines, design_factor = "B25075", [2], 1.4
        case "B25064_001":
            table, first_lines, bounds, design_factor = "B25063", [3], _RENT if vintage >= 2015 else _RENT[:-3], 1.6
        case "B01002_001":
            table, first_lines, bounds, design_factor = "B01001", [3, 27], _AGE, 1.1
        case _:
            return None
    lines = [[f"{table}_{first + index:03d}" for first in first_lines] for index in range(len(bounds))]
    return BracketTable(lines, bounds, design_factor)
