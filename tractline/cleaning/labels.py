"""Use the labels of raw ACS codes, from the user's files or the Census Bureau, to detect a change of meaning."""

from functools import cache

from tractline.census.client import CensusClient
from tractline.census.codes import get_table_kind
from tractline.census.drift import validate_code_stability
from tractline.census.labels import Labels
from tractline.census.metadata import VariableLabel
from tractline.cleaning.variables import get_column_code
from tractline.config.project import Project
from tractline.config.schema import Resolution
from tractline.errors import TractlineError
from tractline.readers.tables import read_user_labels


def fetch_code_labels(census: CensusClient, code: str, vintage: int, *, pulled: bool) -> dict[str, VariableLabel]:
    """Return the labels of all tables of the same kind as `code`. An outage is an error only if `pulled` is true."""
    try:
        return census.fetch_variables(get_table_kind(code) or "", vintage)
    except TractlineError:
        # A region of user files must run without a network.
        if pulled:
            raise
        return {}


def validate_raw_codes(
    project: Project, region: str, census: CensusClient, resolution: Resolution, *, pulled: bool
) -> list[str]:
    """Raise if a downloaded code (`pulled`), or else one in the user's files, changes meaning. Return notes."""

    @cache
    def read_file_labels(vintage: int) -> Labels:
        try:
            labels = read_user_labels(project.directory, project.config.regions[region], vintage)
        except TractlineError:  # The run of that vintage reports the error.
            return {}
        return {code: label for column, label in labels.items() if (code := get_column_code(column))}

    @cache
    def get_labels(code: str, vintage: int) -> Labels:
        if not pulled and code in read_file_labels(vintage):
            return read_file_labels(vintage)
        return {name: entry.label for name, entry in fetch_code_labels(census, code, vintage, pulled=pulled).items()}

    vintages = project.config.list_vintages(region)
    vintages_by_code = {
        code: years
        for code, (variable, valid_years) in resolution.raw_codes.items()
        if (variable.origin == "pulled") == pulled and len(years := [v for v in vintages if v in valid_years]) > 1
    }
    return validate_code_stability(vintages_by_code, get_labels)
