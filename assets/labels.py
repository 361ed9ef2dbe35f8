"""The Census Bureau's labels of raw ACS codes, for the `acs` and `tracts` steps."""

from tractline.assets.context import StepContext
from tractline.census.codes import get_table_kind
from tractline.census.labels import Labels
from tractline.cleaning.labels import fetch_code_labels, validate_raw_codes
from tractline.cleaning.recipes import list_recipe_codes, validate_api_key, validate_recipe_labels
from tractline.cleaning.variables import get_column_code
from tractline.config.schema import Resolution


def validate_codes(context: StepContext, resolution: Resolution, *, pulled: bool) -> list[str]:
    """Check the downloaded codes (`pulled`), or else those in the user's files, and return notes."""
    census, (region, vintage), user_labels = context.census, context.partition, context.get_user_labels()
    if pulled:
        validate_api_key(resolution.variables, census.downloads.api_key)
    file_labels = {code: label for name, label in user_labels.items() if label and (code := get_column_code(name))}

    def get_labels(code: str, year: int) -> Labels:
        if not pulled and year == vintage and code in file_labels:
            return file_labels
        return {name: entry.label for name, entry in fetch_code_labels(census, code, year, pulled=pulled).items()}

    notes = validate_recipe_labels(list_recipe_codes(resolution.variables, pulled=pulled), vintage, get_labels)
    return notes + validate_raw_codes(context.project, region, census, resolution, pulled=pulled)


def fetch_pulled_labels(context: StepContext, resolution: Resolution) -> dict[str, str]:
    """Return the label of each pulled column whose kind depends on one. A label that is unavailable is omitted."""
    labels = {}
    for code, variable in resolution.variables.items():
        if variable.origin == "pulled" and get_table_kind(code) != "detailed" and not code.endswith("P"):
            entries = fetch_code_labels(context.census, code, context.partition.vintage, pulled=False)
            if code in entries:
                labels[f"{code}E"] = entries[code].label
    return labels
