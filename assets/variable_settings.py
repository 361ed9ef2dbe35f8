"""The settings of the steps that resolve variable names."""

from typing import Any

from tractline.census.catalog import CATALOG_LINES
from tractline.census.codes import get_table_kind, strip_code_suffix
from tractline.config.change import list_count_groups
from tractline.config.project import Project
from tractline.config.schema import Partition, ProjectConfig
from tractline.config.variables import list_definition_names
from tractline.paths import hash_files

#: The top-level keys that control the conversion of dollars.
DOLLAR_KEYS = {"dollars", "money", "price_index"}


def get_variable_settings(project: Project, partition: Partition) -> dict[str, Any]:
    """Return every setting that affects how names resolve in `partition`, or the errors and notes about them."""
    config, region = project.config, project.config.regions[partition.region]
    settings: dict[str, Any] = {
        "requested": _list_requested(config, partition.region),
        "groups": list_count_groups(config.iter_analyses(), partition.region),
        "variables": config.variables,
        "points": config.points,
    }
    if generated := config.build_generated_variables(partition.region):
        settings["composites"] = {name: variable.definition for name, variable in generated.items()}
    if config.variables or config.money:
        # An unknown name is a note if another region could supply it, and otherwise an error.
        others = [other for name, other in config.regions.items() if name != partition.region]
        settings["other_regions"] = {"exist": bool(others), "have_files": any(other.files for other in others)}
    codes = {strip_code_suffix(name) or name for name in find_used_names(config, partition.region)}
    if any(get_table_kind(code) for code in codes - CATALOG_LINES.keys()):
        # A raw code's label is compared with its label in each other vintage.
        years, files = config.list_vintages(partition.region), region.file_patterns
        settings["compared_vintages"] = {year: hash_files(project.directory, files, year) for year in years}
    return settings


def get_variable_kinds(config: ProjectConfig, region: str) -> dict[str, str]:
    """Return the kinds that the project file declares for `region`, or implies by listing a variable as a group."""
    kinds = {name: "count" for groups in list_count_groups(config.iter_analyses(), region) for name in groups}
    return kinds | config.get_declared_kinds(region)


def find_used_names(config: ProjectConfig, region: str) -> set[str]:
    generated = config.build_generated_variables(region).values()
    inputs = [name for variable in generated for name in list_definition_names(variable.definition)]
    return config.find_dependencies([*_list_requested(config, region), *config.variables, *inputs])


def _list_requested(config: ProjectConfig, region: str) -> list[str]:
    return list(dict.fromkeys(name for names in config.get_requested_variables(region).values() for name in names))
