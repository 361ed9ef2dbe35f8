"""Select the user columns that a note about inflation mentions. No value depends on this."""

import re

_MONEY_NAME = re.compile(r"(^| )(income|earnings|wage|rent|value|price|cost|dollars)( \d{4})?$")


def looks_like_money(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name.replace("%", " percent ")).lower().strip()
    return bool(_MONEY_NAME.search(words)) and not re.match(r"pct|percent|fraction|share", words)
