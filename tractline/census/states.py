"""The states, the District of Columbia and Puerto Rico."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from tractline.errors import TractlineError, suggest_name

_TABLE = """01 AL Alabama;02 AK Alaska;04 AZ Arizona;05 AR Arkansas;06 CA California;08 CO Colorado
09 CT Connecticut;10 DE Delaware;11 DC District of Columbia;12 FL Florida;13 GA Georgia;15 HI Hawaii
16 ID Idaho;17 IL Illinois;18 IN Indiana;19 IA Iowa;20 KS Kansas;21 KY Kentucky;22 LA Louisiana;23 ME Maine
24 MD Maryland;25 MA Massachusetts;26 MI Michigan;27 MN Minnesota;28 MS Mississippi;29 MO Missouri
30 MT Montana;31 NE Nebraska;32 NV Nevada;33 NH New Hampshire;34 NJ New Jersey;35 NM New Mexico
36 NY New York;37 NC North Carolina;38 ND North Dakota;39 OH Ohio;40 OK Oklahoma;41 OR Oregon
42 PA Pennsylvania;44 RI Rhode Island;45 SC South Carolina;46 SD South Dakota;47 TN Tennessee;48 TX Texas
49 UT Utah;50 VT Vermont;51 VA Virginia;53 WA Washington;54 WV West Virginia;55 WI Wisconsin;56 WY Wyoming
72 PR Puerto Rico"""
_ROWS = [row.split(" ", 2) for row in re.split("[;\n]", _TABLE)]

#: Each state's name by its two-digit code.
STATE_NAMES = {code: name for code, _, name in _ROWS}

STATE_ABBREVIATIONS = {code: abbreviation for code, abbreviation, _ in _ROWS}

_NATION_ALIASES = {"all", "us", "usa", "nation", "unitedstates"}


def find_state(text: str) -> str | None:
    """Return the two-digit code of a state given by name, postal abbreviation or code."""
    normalized = normalize_name(text).zfill(2).replace("washingtondc", "dc")
    return next((row[0] for row in _ROWS if normalized in map(normalize_name, row)), None)


def parse_state_codes(states: Iterable[str]) -> list[str]:
    """Return the codes of `states`. "all" means the fifty states and the District of Columbia."""
    codes = set()
    for text in states:
        if normalize_name(text) in _NATION_ALIASES:
            codes |= STATE_NAMES.keys() - {"72"}
        elif code := find_state(text):
            codes.add(code)
        else:
            hint = suggest_name(text, STATE_NAMES.values()) or ' Write it like "TX", "Texas" or "48".'
            raise TractlineError(f'unknown state "{text}".{hint}')
    return sorted(codes)


@cache
def normalize_name(name: str) -> str:
    """Return `name` without its case, accents, punctuation and spaces."""
    letters = unicodedata.normalize("NFKD", name.lower())
    return re.sub(r"[^a-z0-9]", "", re.sub(r"\bsaint\b", "st", letters))
