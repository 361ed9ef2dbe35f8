"""ACS variable codes, such as B25077_001, DP02_0068P or S1901_C01_012."""

import re
from collections.abc import Set

_KIND_PATTERNS = {
    "detailed": re.compile(r"[BC]\d{5}[A-I]?(?:PR)?_\d{3}"),
    "profile": re.compile(r"DP\d{2}(?:PR)?_\d{4}P?"),
    "subject": re.compile(r"S\d{4}[A-Z]?(?:PR)?_C\d{2}_\d{3}"),
}
CODE = re.compile("|".join(pattern.pattern for pattern in _KIND_PATTERNS.values()))
#: The API path of each kind of table, relative to a vintage's URL.
API_PATHS = {"detailed": "", "profile": "/profile", "subject": "/subject"}

# Tables of medians, means, quantiles and rates, whose lines are not parts of their first line.
_AVERAGE_TABLES = """
B01002 B05004 B06002 B06011 B07002 B07011 B07402 B07411 B08103 B08121 B08503 B08521 B10010 B12007 B12504
B15013 B15014 B18140 B19013 B19019 B19049 B19080 B19081 B19082 B19083 B19113 B19119 B19121 B19125 B19126
B19202 B19215 B19301 B19326 B20002 B20004 B20017 B20018 B21004 B22008 B23013 B23020 B24011 B24012 B24021
B24022 B24031 B24032 B24041 B24042 B24081 B24082 B24091 B24092 B24121 B24122 B24123 B25010 B25018 B25021
B25031 B25035 B25037 B25039 B25057 B25058 B25059 B25064 B25071 B25076 B25077 B25078 B25083 B25088 B25092
B25097 B25099 B25103 B25105 B25107 B25109 B25111 B25113 B25119 B25138 B25139 B26102 B26119 B26202 B26219
B29004 B98011 B98012 B98013 B98014 B98021 B98022 B98031 B98032
"""
# The first line of each of these is the total population.
_POPULATION_TABLES = {"B01001", "B01003", "B02001", "B03001", "B03002", "B03003", "B05001", "B05002"}


def get_table_kind(name: str) -> str | None:
    """Return `detailed`, `profile` or `subject`, or None if `name` is not a code."""
    return next((kind for kind, pattern in _KIND_PATTERNS.items() if pattern.fullmatch(name)), None)


def get_table_id(code: str) -> str:
    return code.partition("_")[0]


def is_average(code: str) -> bool:
    return get_table_kind(code) == "detailed" and code[:6] in _AVERAGE_TABLES


def strip_code_suffix(name: str) -> str | None:
    """Return the code in the name of an estimate or margin column, such as B25077_001E."""
    return name[:-1] if name.endswith(("E", "M")) and get_table_kind(name[:-1]) else None


def is_part_of(part: Set[str], whole: Set[str]) -> bool:
    """Return whether the codes alone show that the sum of `part` is included in the sum of `whole`."""
    if part <= whole:
        return True
    total, *others = whole
    if others or get_table_kind(total) != "detailed" or not total.endswith("_001") or is_average(total):
        return False
    universe = _POPULATION_TABLES if get_table_id(total) in _POPULATION_TABLES else {get_table_id(total)}
    return {get_table_id(code) for code in part} <= universe
