"""Step definitions, and the plan that orders them. Assets are built from it, and `status` checks results against it."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from tractline.code_version import get_code_version, list_dependencies
from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.schemas.declaration import Table


@dataclass(frozen=True)
class StepDefinition:
    """The one declaration of a step, from which its Dagster asset, checks and staleness follow."""

    #: The asset key, such as `tracts` or `models/home_value`.
    name: str
    #: Takes a `StepContext` and returns a `StepOutput`.
    compute: Callable[[Any], Any]
    #: The output tables, the main one first.
    tables: Sequence[Table]
    #: Returns all that the result depends on besides its inputs and code: project keys and hashes of user files.
    get_settings: Callable[[Partition], dict[str, Any]]
    regions: Collection[str]
    #: The columns read from each upstream step; None for all of its output.
    inputs: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    #: The asset group; by default the first part of `name`.
    group: str = ""
    #: Markdown that follows the main table's description in the UI.
    details: str = ""
    #: Whether it runs once per region and reads its per-vintage inputs in every vintage.
    across_vintages: bool = False
    #: The keys that it looks up in a registry of `tractline.methods`.
    methods: tuple[str, ...] = ()
    uses_census: bool = False
    #: Of the steps that are ready, a run starts that with the highest priority, and the sidecar that with the lowest.
    priority: int = 0

    @property
    def label(self) -> str:
        """The last part of `name`, which is the name of the section in the project file."""
        return self.name.rpartition("/")[2]

    @property
    def code_version(self) -> str:
        modules = [self.compute.__module__, "tractline.schemas.arrow"]
        if self.uses_census:
            modules.append("tractline.census.client")
        return get_code_version(*modules, methods=self.methods)

    def list_method_modules(self) -> list[str]:
        """Return the modules of `tractline.methods` that `compute` may import, so that they can be imported early."""
        modules = list_dependencies(self.compute.__module__, methods=self.methods)
        return [module for module in modules if module.startswith("tractline.methods.")]

    def serialize_settings(self, partition: Partition) -> str:
        """Return the settings as JSON. Keys keep their order, since that of files and variables affects results."""
        return json.dumps(self.get_settings(partition))


@dataclass(frozen=True)
class Plan:
    project: Project
    #: One function per kind of step, which yields the steps of that kind that a project defines.
    step_kinds: Sequence[Callable[[Project], Iterable[StepDefinition]]]

    @cached_property
    def steps(self) -> dict[str, StepDefinition]:
        """The steps that apply to at least one region, in topological order."""
        vintage_counts, declared = Counter(partition.region for partition in self.project.config.partitions), {}
        for step in chain.from_iterable(declare(self.project) for declare in self.step_kinds):
            if regions := {name for name in step.regions if not step.across_vintages or vintage_counts[name] > 1}:
                declared[step.name] = replace(step, regions=regions)
        declared, ordered = _drop_missing_inputs(declared), dict[str, StepDefinition]()

        def visit_step(name: str) -> None:
            if name not in ordered:
                for upstream in declared[name].inputs:
                    visit_step(upstream)
                ordered[name] = declared[name]

        for name in declared:
            visit_step(name)
        return ordered

    def select_steps(self, region: str) -> dict[str, StepDefinition]:
        return _drop_missing_inputs({name: step for name, step in self.steps.items() if region in step.regions})

    def with_project(self, project: Project) -> Plan:
        return self if project.version == self.project.version else replace(self, project=project)

    def reload(self) -> Plan:
        return self.with_project(self.project.reload())


def _drop_missing_inputs(steps: dict[str, StepDefinition]) -> dict[str, StepDefinition]:
    return {
        name: replace(step, inputs={source: columns for source, columns in step.inputs.items() if source in steps})
        for name, step in steps.items()
    }
