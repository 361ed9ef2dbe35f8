"""Upgrades of stored manifests and Dagster settings from each released format."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tractline.census.geography import COUNTY
from tractline.cleaning.variables import VariableMetadata, build_variable_records
from tractline.config.variables import Scope
from tractline.schemas.declaration import Column
from tractline.schemas.records import VariableRecord

FORMAT_VERSION = 2
_FORMAT_1_USER_COLUMN = re.compile(r'(?s)The column "(.*?)" of your own files\. ?(.*?)(?: ?In \d{4} dollars\.)?')
#: The modules and classes that a format 1 `dagster.yaml` names, with their replacements.
_FORMAT_1_NAMES = {
    rb"tractline\.pipelines\.(history|instance)\b": b"tractline.pipelines.execution.dagster_adapter",
    rb"tractline\.pipelines\.(launcher|workers)\b": rb"tractline.pipelines.execution.\1",
    rb"(class:\W+)EventLog\b": rb"\1PooledEventLogStorage",
    rb"(class:\W+)WarmLauncher\b": rb"\1PooledRunLauncher",
}


def migrate_dagster_settings(content: bytes) -> bytes:
    """Return the text of a `dagster.yaml` with Tractline's class paths updated, and the user's comments kept."""
    if b"tractline.pipelines." in content:
        for pattern, replacement in _FORMAT_1_NAMES.items():
            content = re.sub(pattern, replacement, content)
    return content


def _convert_format_1_settings(step_name: str, settings: Any) -> dict[str, Any]:
    """Return the named form of a step's settings, which format 1 stored as a list for all but analyses and weights."""
    match step_name, settings:
        case ("acs", [keys, [requested, variables, points]]) | ("tracts", [[requested, variables, points], keys]):
            return {"requested": requested, "variables": variables, "points": points, **keys}
        case ("user_files", [keys, _, file_hashes]) | ("area" | "boundaries", [keys, file_hashes, *_]):
            return {**keys, "file_hashes": file_hashes}
        case "panel", [keys, vintages, file_hashes, dollar_keys, groups]:
            hashes_by_vintage = dict(zip(vintages, file_hashes, strict=True))
            return {**keys, **dollar_keys, "groups": groups, "file_hashes": hashes_by_vintage}
        case "change", [survey_years, analyses]:
            segregation = {name: {"groups": groups, "where": where} for name, (groups, where) in analyses.items()}
            return {"survey_years": survey_years, "segregation": segregation}
    return settings


def _derive_format_1_variables(records: dict[str, Any], vintage: int) -> list[VariableRecord]:
    """Return the variable records of `tracts`, from its settings and the fixed wording of its column descriptions.

    Downloaded codes are resolved at the county level, for which every table is published.
    """
    tracts, settings = records["tracts"], {name: json.loads(record["settings"]) for name, record in records.items()}
    columns = {column["name"]: Column(**column) for column in tracts["tables"]["tracts"]["extra_columns"]}
    matches = {m[1]: (c, m) for c in columns.values() if (m := _FORMAT_1_USER_COLUMN.fullmatch(c.description))}
    user_columns = {name: Column("name", "VARCHAR", "") for name, alias in tracts["aliases"].items() if alias == "name"}
    user_columns |= {source: column for source, (column, _) in matches.items()}
    keys, file_keys = settings["tracts"], settings.get("user_files", {})
    level = COUNTY if "acs" in tracts["reads"] else None
    scope = Scope(keys["variables"], vintage, user_columns, level, keys["points"])
    variables = scope.resolve([*keys["requested"], *tracts["aliases"]])
    computed = {name: columns[alias] for name, alias in tracts["aliases"].items() if variables[name].origin != "column"}
    margins = {column.description: name for name, column in columns.items()}
    variable_columns = {name: (c, margins.get(f"90% margin of error of {c.name}.")) for name, c in computed.items()}
    sources = user_columns | {variables[name].column or "": column for name, column in computed.items()}
    converted = [name for name, column in sources.items() if column.description.endswith(f"{keys['dollars']} dollars.")]
    key_columns = [file_keys.get("id"), file_keys.get("vintage_column"), *(file_keys.get("coordinates") or ())]
    labels = {source: match[2] for source, (_, match) in matches.items()}
    metadata = VariableMetadata(labels, keys["money"] or [], converted, keys["dollars"] or vintage, {}, key_columns)
    return build_variable_records(variables, metadata, variable_columns, user_columns)


def _migrate_format_1(manifest: dict[str, Any], directory: Path) -> None:
    manifest["committed"] = manifest.pop("settled")
    for records in (manifest["latest"], manifest["committed"]):
        for step_name, record in records.items():
            record["settings"] = json.dumps(_convert_format_1_settings(step_name, json.loads(record["settings"])))
            for table in record["tables"].values():
                for column in table["extra_columns"]:
                    column["description"] = column.pop("meaning")
        if "tracts" in records:
            records["tracts"]["variables"] = list(map(vars, _derive_format_1_variables(records, int(directory.name))))


#: By source format. Each function takes the parsed JSON, which it modifies in place, and the partition's directory.
MIGRATIONS: dict[int, Callable[[dict[str, Any], Path], None]] = {1: _migrate_format_1}
