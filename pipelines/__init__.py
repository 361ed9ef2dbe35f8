"""The public Dagster interface. Dagster is imported on first use, so that a run with nothing to do stays quick."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tractline.config.project import Project, load_project

if TYPE_CHECKING:
    import dagster as dg

__all__ = ["build_definitions", "build_partitions", "restrict_partitions"]


def build_definitions(
    directory: str | Path | Project, *, key_prefix: str | None = None, resources: Mapping[str, object] | None = None
) -> dg.Definitions:
    """Return a project's assets, checks, jobs, sensors, schedule and resources, ready for `Definitions.merge`.

    Parameters
    ----------
    directory
        The directory that holds `tractline.toml`, or a loaded project.
    key_prefix
        Prefixes every asset key, and the name of every group, job, sensor, schedule and resource.
    resources
        Replacements for the resources `project`, `census`, `io_manager` and `duckdb`.
    """
    from tractline.pipelines.definitions import assemble_definitions

    project = directory if isinstance(directory, Project) else load_project(Path(directory))
    return assemble_definitions(project, key_prefix, resources or {})


def build_partitions(directory: str | Path) -> dg.MultiPartitionsDefinition:
    """Return the region x vintage partitions of the project in `directory`, for assets of your own."""
    from tractline.pipelines.partitions import define_partitions

    return define_partitions(load_project(Path(directory)).config)


def restrict_partitions(definitions: dg.Definitions) -> dg.Definitions:
    """Return merged `definitions`, in which an analysis that has `regions` has only those regions' partitions.

    `tractline ui --definitions` applies this by itself. Call it last in a deployment of your own.
    """
    from tractline.pipelines import scoping

    return scoping.restrict_partitions(definitions)
