"""Format Pydantic's errors as messages that name the key in the project file and the fix."""

from typing import Any

from pydantic import ValidationError

from tractline.config.fields import ConfigValueError
from tractline.config.schema import PROJECT_FILE, format_key_path

#: The message for each of Pydantic's error types.
_MESSAGES = {
    "missing": "this key is required. Add it.",
    "dict_type": "write this as a [section] with keys under it.",
    "model_type": "write this as a named section, as in [{parent}.my_name], with its keys under it.",
    "int_parsing": "write a whole number, not {input!r}.",
    "int_type": "write a whole number, not {input!r}.",
    "string_type": "write text in quotes, not {input!r}.",
    "too_short": "list at least {min_length}.",
    "too_long": "list at most {max_length}.",
    "greater_than_equal": "write {ge} or more, not {input}.",
    "less_than_equal": "write {le} or less, not {input}.",
}


def format_validation_errors(error: ValidationError) -> str:
    """Return one line for each distinct problem in `error`."""
    return "\n".join(dict.fromkeys(map(_format_error, error.errors())))


def _format_error(error: Any) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str)]
    context = error.get("ctx", {})
    if isinstance(cause := context.get("error"), ConfigValueError):
        keys, message = [*keys, *cause.keys], str(cause)
    elif keys == ["regions"]:
        message = 'name at least one region, as in [regions.dallas] with state = "TX" under it.'
    elif error["type"] in _MESSAGES:
        message = _MESSAGES[error["type"]].format(input=error["input"], parent=keys[0], **context)
    else:
        message = f"{error['msg']}."
    return f"{PROJECT_FILE}, {format_key_path(*keys)}: {message}"
