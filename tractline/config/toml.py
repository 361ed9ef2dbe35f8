"""Parse the project file's TOML, and report a syntax error with its line and a hint."""

import re
import tomllib
from typing import Any

from tractline.config.schema import PROJECT_FILE
from tractline.errors import TractlineError

#: Patterns for an invalid line, with their hints. The first match is used.
_HINTS = {
    r"[\u201c\u201d\u2018\u2019]": 'Use straight quotes: ".',
    r"\\": 'Write paths with "/".',
    r"^\s*\[[^\]]*\w \w": 'A name has no spaces. Join its words with "_".',
    r"<-": "Write = in place of <-.",
    r"=\s*(c|list)\(": 'Write a list in square brackets, as in ["a", "b"].',
    r"=\s*(TRUE|FALSE|True|False)\b": "Write true and false in lower case.",
    r"^\s*vintages\s*=.*\d\s*[-:]": 'Write [2015, 2019] for those two, or "2015-2019" for every year between.',
    r"=\s*\[?\s*0\d": 'Put a code that starts with 0 in quotes, as in "06".',
    r"=\s*\[?\s*(?!true|false)[A-Za-z]": "Put text in quotes.",
}


def read_toml(text: str) -> dict[str, Any]:
    # Text pasted from a web page contains no-break spaces, and TOML forbids a bare carriage return.
    lines = text.replace("\N{NO-BREAK SPACE}", " ").splitlines()
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        line = lines[error.lineno - 1].strip()
        if re.search("twice|overwrite", str(error)):
            hint = " It is there already. Keep one, or give this one another name."
        else:
            hint = next((f" {candidate}" for pattern, candidate in _HINTS.items() if re.search(pattern, line)), "")
        # The API key must not reach a message, even from a file where it does not belong.
        excerpt = "" if re.search(r"(?i)key|[0-9a-f]{40}", line) else f"\n    {line}"
        raise TractlineError(f"{PROJECT_FILE} is not valid TOML: {error}.{hint}{excerpt}") from None
