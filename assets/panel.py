"""Load a vintage's variables for the steps that aggregate them."""

import json

from tractline.aggregation.vintage import VintageData, select_variables
from tractline.assets.context import StepContext
from tractline.cleaning.sources import DollarConversion, build_dollar_conversion
from tractline.cleaning.user_columns import UserColumnFlags
from tractline.config.change import list_count_groups
from tractline.schemas.data import ACS, AREA, TRACTS, USER_COLUMNS, USER_FILES


def load_vintages(context: StepContext, target_year: int) -> dict[int, VintageData]:
    """Return the vintages that `context` has inputs for, in the dollars of the panel on the tracts of `target_year`."""
    dollar_year = context.config.dollars or target_year
    return {year: load_vintage(context.select_vintage(year), dollar_year) for year in context.vintages}


def load_vintage(context: StepContext, dollar_year: int | None) -> VintageData:
    """Return the vintage of `context` in the dollars of `dollar_year`, or in its own if that is None."""
    config, (region, year), record = context.config, context.partition, context.inputs["tracts"].record
    # A vintage that has not been rerun since a definition changed must not be compared with one that has.
    settings, generated = json.loads(record.settings), config.build_generated_variables(region)
    stored = settings.get("composites", {}) | settings["variables"]
    current = {name: variable.definition for name, variable in generated.items()} | config.variables
    outdated = {name for name in {*stored, *current} if stored.get(name) != current.get(name)}
    # Within one vintage, variables of another year are kept too. Ambiguous columns are never aggregated.
    files = None if context.step.across_vintages else context.inputs.get("user_files")
    flags = UserColumnFlags.from_table(files.read(USER_COLUMNS)) if files else UserColumnFlags()
    candidates = [
        v for v in record.variables if v.in_panel or (files and flags.errors.keys().isdisjoint(v.source_columns))
    ]
    records = select_variables(candidates, outdated)
    origins = {v.source_columns[0]: v.origin for v in records.values() if v.used and v.source_columns and not v.inputs}
    labels, tracts = context.get_user_labels(), context.inputs["tracts"].read(TRACTS).set_index("geoid")
    conversion = DollarConversion()
    if dollar_year:
        conversion = build_dollar_conversion(config, context.census, (year, dollar_year), origins, labels)
        conversion = flags.adjust_conversion(conversion, config)
    acs, user_rows = map(context.read_source, (ACS, USER_FILES))
    members = context.inputs["area"].read(AREA)["geoid"].tolist() if "area" in context.inputs else []
    groups = next(iter(list_count_groups(config.iter_analyses(), region)), [])
    level = context.region.level
    return VintageData(year, records, tracts, acs, user_rows, conversion, context.census, level, members, groups)
