"""The argument and the return value of a step's function."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tractline.config.plan import StepDefinition
from tractline.config.project import Project
from tractline.config.regions import Region
from tractline.config.schema import Partition, ProjectConfig, Resolution
from tractline.errors import TractlineError
from tractline.schemas.data import TRACTS, USER_FILES
from tractline.schemas.declaration import Column, Table
from tractline.schemas.records import VariableRecord
from tractline.storage.manifest import StoredInput

if TYPE_CHECKING:
    import pandas as pd

    from tractline.census.client import CensusClient
    from tractline.storage.store import PartitionStore

#: Prefixes the user's columns in `user_files`, where they may have any name.
USER_PREFIX = "own:"


@dataclass(frozen=True)
class StepContext:
    project: Project
    partition: Partition
    step: StepDefinition
    inputs: dict[str, StoredInput]
    census_client: CensusClient | None = None

    @property
    def config(self) -> ProjectConfig:
        return self.project.config

    @property
    def region(self) -> Region:
        return self.config.regions[self.partition.region]

    @property
    def census(self) -> CensusClient:
        assert self.census_client, f"{self.step.name} must be declared with uses_census=True"
        return self.census_client

    @property
    def vintages(self) -> list[int]:
        """For a step across vintages, those for which it has inputs."""
        return sorted({int(name.partition("@")[2]) for name in self.inputs if "@" in name})

    def select_vintage(self, vintage: int) -> StepContext:
        """For a step across vintages, return the context whose partition and inputs are those of `vintage`."""
        suffix = f"@{vintage}"
        inputs = {name.removesuffix(suffix): stored for name, stored in self.inputs.items() if name.endswith(suffix)}
        return replace(self, partition=self.partition._replace(vintage=vintage), inputs=inputs)

    def get_user_labels(self) -> dict[str, str]:
        """Return each of the user's columns, with the Census label that their files give it, if any."""
        source = self.inputs.get("user_files")
        columns = source.record.tables[USER_FILES.name].extra_columns if source else []
        return {column.name.removeprefix(USER_PREFIX): column.description for column in columns}

    def resolve_variables(self) -> Resolution:
        return self.config.resolve(self.partition, self.get_user_labels())

    def read_source(self, table: Table) -> pd.DataFrame | None:
        """Return the input `table` indexed by geoid, with user columns under their own names; None if it is absent."""
        if table.name not in self.inputs:
            return None
        frame = self.inputs[table.name].read(table).set_index("geoid")
        return frame.rename(columns=lambda name: name.removeprefix(USER_PREFIX))

    def read_variables(self, names: tuple[str, ...]) -> pd.DataFrame:
        """Return the variables `names` of `tracts`, under their names in the project file and indexed by geoid."""
        tracts = self.inputs["tracts"]
        columns = [tracts.record.aliases.get(name, name) for name in names]
        frame = tracts.read(TRACTS, list(dict.fromkeys(["geoid", *columns]))).set_index("geoid", drop=False)
        return frame[columns].set_axis(list(names), axis=1)


def build_step_context(store: PartitionStore, name: str) -> StepContext:
    """Return the context of step `name`. Raises TractlineError if one of its inputs is stale."""
    step = store.steps[name]
    for source in step.inputs:
        if source in store.steps and (reason := store.get_stale_reason(source)):
            raise TractlineError(f"materialize {source} first: {reason}.")
    return StepContext(store.plan.project, store.partition, step, {each: store.get_input(each) for each in step.inputs})


@dataclass(frozen=True)
class StepOutput:
    """The result of a step's function.

    Attributes:
        tables: The rows of each table. A declared table that is absent here is stored empty.
        sources: The hash of each user file that was read. The Census client records downloads itself.
        extra_columns: The main table's columns beyond its declaration.
        aliases: The main table's column for each variable name.
        variables: The variable records of the main table.
        related_versions: For a column of the main table, a hash of the data in other tables that its readers also use.
    """

    tables: dict[Table, pd.DataFrame]
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    extra_columns: list[Column] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    variables: list[VariableRecord] = field(default_factory=list)
    related_versions: dict[str, str] = field(default_factory=dict)
