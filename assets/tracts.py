"""The cleaned tracts."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from tractline.assets.context import StepContext, StepOutput
from tractline.assets.variable_settings import DOLLAR_KEYS, get_variable_kinds, get_variable_settings
from tractline.config.files import list_id_columns
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition, ProjectConfig
from tractline.hashing import hash_json
from tractline.schemas import data


def declare_steps(project: Project) -> Iterator[StepDefinition]:
    def get_settings(partition: Partition) -> dict[str, Any]:
        keys = project.config.model_dump(mode="json", include={*DOLLAR_KEYS, "survey_error"})
        if project.config.labels:
            # Labels are applied from these settings on publishing, so an edit leaves the data version unchanged.
            keys["labels"] = project.config.labels
        if brackets := _list_brackets(project.config, partition.region):
            keys["unmodeled"] = brackets
        return get_variable_settings(project, partition) | keys | _get_declarations(project.config, partition.region)

    tables = [data.TRACTS, data.ESTIMATES, data.RELIABILITY, data.SURVEY_LINES, data.EXCLUSIONS]
    inputs = dict.fromkeys(["user_files", "acs", "boundaries"])
    yield StepDefinition("tracts", build_tracts, tables, get_settings, project.config.regions, inputs, uses_census=True)


def _get_declarations(config: ProjectConfig, region_name: str) -> dict[str, Any]:
    """Return the `kinds`, `key_columns` and `events` that the project file declares for a region's variable records."""
    region, kinds = config.regions[region_name], get_variable_kinds(config, region_name)
    key_columns = [*list_id_columns(region.id), region.vintage_column, *(region.coordinates or ())]
    events = list(config.select_events(region_name))
    return {"kinds": kinds, "key_columns": list(filter(None, key_columns))} | ({"events": events} if events else {})


def _list_brackets(config: ProjectConfig, region_name: str) -> list[str]:
    """Return the variables that are requested only as the `brackets` of segregation analyses."""
    counts = Counter(name for names in config.get_requested_variables(region_name).values() for name in names)
    analyses = [analysis for analysis in config.segregation.values() if analysis.applies_to(region_name)]
    bracket_counts = Counter(name for analysis in analyses for name in analysis.brackets)
    return [name for name, count in bracket_counts.items() if count == counts[name]]


def build_tracts(context: StepContext) -> StepOutput:
    import pandas as pd

    from tractline.assets.labels import fetch_pulled_labels, validate_codes
    from tractline.cleaning.denominators import compute_denominators
    from tractline.cleaning.sources import DollarConversion, build_dollar_conversion
    from tractline.cleaning.survey import build_reliability_table, hash_lines, serialize_lines
    from tractline.cleaning.tracts import clean_tracts
    from tractline.cleaning.user_columns import UserColumnFlags
    from tractline.cleaning.variables import VariableMetadata, build_variable_records
    from tractline.schemas.arrow import build_exclusions

    config, (region, vintage) = context.config, context.partition
    resolution, labels = context.resolve_variables(), context.get_user_labels()
    files = context.inputs.get("user_files")
    flags = UserColumnFlags.from_table(files.read(data.USER_COLUMNS)) if files else UserColumnFlags()
    flags.validate_variables(resolution.variables.values())
    notes, conversion = validate_codes(context, resolution, pulled=False), DollarConversion()
    if config.dollars:
        origins = {variable.column: variable.origin for variable in resolution.variables.values() if variable.column}
        conversion = build_dollar_conversion(config, context.census, (vintage, config.dollars), origins, labels)
        conversion = flags.adjust_conversion(conversion, config)
    acs, user_rows, boundaries = map(context.read_source, (data.ACS, data.USER_FILES, data.BOUNDARIES))
    tracts = clean_tracts(
        acs, user_rows, boundaries, resolution, vintage, conversion, labels, config.select_events(region)
    )
    lines = tracts.lines if config.survey_error else {}
    # The index of income brackets corrects for their noise, and they are not modeled one by one.
    requested = {tracts.aliases.get(name) for name in resolution.requested - set(_list_brackets(config, region))}
    reliability = build_reliability_table({name: rows for name, rows in tracts.rows.items() if name in requested})
    if names := ", ".join(reliability["variable"][reliability["reliability"] < data.MIN_RELIABILITY]):
        notes.append(f"Too unreliable to model here, for their margins of error: {names}. See the reliability table.")
    tables = {
        data.TRACTS: pd.DataFrame(tracts.values),
        data.EXCLUSIONS: build_exclusions(tracts.exclusions),
        data.RELIABILITY: reliability,
        data.SURVEY_LINES: serialize_lines(lines),
    }
    # An analysis reruns when a column that it reads changes, so the column's version must cover its margins and flags.
    line_versions, versions = hash_lines(lines, tracts.estimates), defaultdict[str, str](str)
    for name in sorted(line_versions.keys() & tracts.aliases.keys()):
        versions[tracts.aliases[name]] += line_versions[name]
    for column, rows in tracts.rows.items():
        if censored_ids := rows["geoid"][rows["flag"] == "censored"].tolist():
            versions[column] += hash_json(censored_ids)
    for name, variable in resolution.variables.items():
        if variable.generated and variable.generated.role == "percentile":
            # The step of a composite also reads its score, which can change while the percentiles do not.
            versions[tracts.aliases[name]] += hashlib.sha256(tracts.estimates[f"{name}_score"].value).hexdigest()[:20]
    dollar_year, declarations = config.dollars or vintage, _get_declarations(config, region)
    labels = fetch_pulled_labels(context, resolution) | labels
    metadata = VariableMetadata(labels, config.money or [], conversion.columns, dollar_year, **declarations)
    records = build_variable_records(resolution.variables, metadata, tracts.variable_columns, tracts.user_columns)
    for column, denominator in compute_denominators(records, tracts.estimates).items():
        tracts.rows[column]["denominator"] = denominator
        versions[column] += hashlib.sha256(denominator.tobytes()).hexdigest()[:20]
    tables[data.ESTIMATES] = pd.concat(tracts.rows.values() or [pd.DataFrame()])
    notes += [*conversion.notes, *tracts.notes]
    return StepOutput(
        tables, notes, {}, tracts.columns, tracts.aliases, flags.mark_records(records, config.dollars), versions
    )
