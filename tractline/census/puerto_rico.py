"""Map a code to its equivalent in the tables that Puerto Rico has under separate names, such as DP02PR."""

from collections.abc import Callable, Mapping

from tractline.census.codes import get_table_id
from tractline.census.metadata import VariableLabel
from tractline.errors import TractlineError

PUERTO_RICO = "72"
PUERTO_RICO_ZCTA_PREFIXES = ("006", "007", "009")


def get_puerto_rico_code(code: str, fetch_profile_labels: Callable[[], Mapping[str, VariableLabel]]) -> str:
    """Return the code under which Puerto Rico's estimate of `code` is published. Raise if none has its meaning.

    B07003PR matches line for line, with municipios as counties. B05001PR has lines 002 and 003 in the opposite order,
    and counts births in the Island Areas in the other one. The lines of DP02PR move by vintage, so labels match them.
    """
    table, same_line = get_table_id(code), code.replace("_", "PR_", 1)
    if table not in ("B05001", "B07003", "DP02"):
        return code
    matches = [] if code in ("B05001_002", "B05001_003") else [same_line]
    if table == "DP02":
        labels = {name: entry.label.lower() for name, entry in fetch_profile_labels().items()}
        # Year of entry counts those born outside Puerto Rico, even in the vintages whose labels omit that universe.
        label = labels.get(code) if "year of entry" not in labels.get(code, "") else None
        matches = [name for name in labels if name.startswith("DP02PR_") and labels[name] == label]
    if same_line not in matches and len(matches) != 1:
        problem = f"no line of Puerto Rico's table {table}PR has the same label and universe as {code}"
        raise TractlineError(f'{problem}. Choose one with "tractline variables {table}PR", and write its code.')
    return same_line if same_line in matches else matches[0]
