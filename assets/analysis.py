"""What the steps for the sections of a project file have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tractline.assets.context import StepContext, StepOutput
from tractline.config.analyses import Analysis, ScopedSection
from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.paths import hash_files
from tractline.schemas.declaration import Table


def declare_analysis(
    project: Project,
    name: str,
    settings: Analysis,
    compute: Callable[[StepContext], StepOutput],
    tables: Sequence[Table],
    details: str,
    methods: Sequence[str] = (),
) -> StepDefinition:
    """Return the step `name`, whose regions, inputs and settings follow from its section `settings`.

    `details` is shown verbatim in the UI. `methods` are the keys that `compute` looks up in a method registry.
    """
    return StepDefinition(
        name,
        compute,
        tables,
        partial(get_section_settings, project, settings),
        set(filter(settings.applies_to, project.config.regions)),
        {"tracts": ("geoid", "geometry", *settings.reads), **dict.fromkeys(settings.get_upstream())},
        # In an indented block, the user's text is not interpreted as Markdown.
        details=f"    {' '.join(details.split())}",
        across_vintages=settings.across_vintages,
        methods=tuple(methods),
    )


def add_settings(step: StepDefinition, get_settings: Callable[[Partition], dict[str, Any]]) -> StepDefinition:
    """Return `step`, whose result also depends on what `get_settings` returns, such as keys outside its section."""
    return replace(step, get_settings=lambda partition: step.get_settings(partition) | get_settings(partition))


def get_section_settings(project: Project, section: ScopedSection, partition: Partition) -> dict[str, Any]:
    return section.model_dump(mode="json", exclude={"regions"}) | {
        "projection": project.config.regions[partition.region].projection,
        "file_hashes": hash_files(project.directory, section.list_user_files(), partition.vintage),
    }
