"""The ACS lines that count units between dollar thresholds, which the Bureau does not adjust for inflation."""

import re

from tractline.census.codes import get_table_kind

#: The detailed tables that have dollar brackets, each with its lines that no threshold defines. A table's versions by
#: race and for Puerto Rico have the same lines.
_TOTAL_LINES = {
    table: lines
    for tables, lines in {
        "B19001 B19101 B19201 B25061 B25074 B25075 B25085 B25094 B25095 B25121 B25122 B27015 B28004": (1,),
        "B06010 B07010 B07410": (1, 2, 3, 12, 13, 14, 23, 24, 25, 34, 35, 36, 45, 46, 47, 56, 57, 58),
        "B08119 B08519": (1, 10, 19, 28, 37, 46, 55),
        "B19037": (1, 2, 19, 36, 53),
        "B19131": (1, 2, 3, 20, 37, 38, 39, 56, 73, 74, 91),
        "B19325 B20005": (1, 2, 3, 4, 5, 26, 27, 28, 49, 50, 51, 52, 73, 74, 75),
        "B20001": (1, 2, 23),
        "B25056 B25063": (1, 2, 27),
        "B25068": (1, 2, 3, 10, 11, 12, 19, 20, 21, 28, 29, 30, 37),
        "B25087": (1, 2, 20),
        "B25096": (1, 2, 12),
        "B25098": (1, 2, 11),
        "B25101": (1, 2, 23, 24, 45),
        "B25102": (1, 2, 8, 9, 15),
        "B25104": (1, 17),
        "B25106": (1, 2, 23, 24, 45, 46),
        "B25118": (1, 2, 14),
        "B25132 B25133 B25134 B25135": (1, 2, 3),
        "B25141": (1, 2, 15),
    }.items()
    for table in tables.split()
}
#: The subject lines that are recognized without a label: brackets of income, and the cost burden of CDC's index.
_SUBJECT_LINES = re.compile(r"S1901_C\d\d_0(0[2-9]|1[01])|S2503_C\d\d_0(28|32|36|40)")


def is_dollar_bracket(code: str, label: str | None = None) -> bool:
    """Return whether a dollar threshold defines the line `code`. Most profile and subject lines require `label`."""
    if get_table_kind(code) == "detailed":
        return code[:6] in _TOTAL_LINES and int(code[-3:]) not in _TOTAL_LINES[code[:6]]
    return bool(_SUBJECT_LINES.fullmatch(code) or re.search(r"\$\d", label or ""))
