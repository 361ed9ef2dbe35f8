"""The `[labels]` section: the display name of each variable in reports and workbooks."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from tractline.config.fields import TOP_KEYS, ConfigValueError, format_top_level_hint
from tractline.config.variables import find_column
from tractline.schemas.records import VariableRecord


def _validate_labels(labels: Any) -> Any:
    if isinstance(labels, dict):
        for name, label in labels.items():
            if name in TOP_KEYS and not isinstance(label, str):
                raise ConfigValueError(format_top_level_hint(name), name)
            if not (isinstance(label, str) and label.strip()):
                raise ConfigValueError('write a label in quotes, as in "Asthma, per 1,000 adults".', name)
    return labels


Labels = Annotated[dict[str, str], BeforeValidator(_validate_labels)]


def apply_labels(records: Sequence[VariableRecord], labels: Mapping[str, str]) -> list[VariableRecord]:
    """Return `records` with `label` set from `labels`. A key matches a user column as it does in an expression."""
    by_name = {record.variable: record for record in records}
    columns = [record.variable for record in records if record.origin in ("column", "key")]
    for key, label in labels.items():
        if name := key if key in by_name else find_column(key, columns) or find_column(f"{key}E", columns):
            by_name[name] = by_name[name].model_copy(update={"label": label})
    return list(by_name.values())
