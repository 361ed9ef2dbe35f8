"""A project's Dagster partitions."""

import dagster as dg

from tractline.config.plan import StepDefinition
from tractline.config.schema import ALL_VINTAGES, Partition, ProjectConfig


def define_partitions(config: ProjectConfig) -> dg.MultiPartitionsDefinition:
    """Return every pair of region and vintage. The assets skip a pair that the project file does not define."""
    vintages = sorted({str(partition.vintage) for partition in config.partitions})
    regions = dg.StaticPartitionsDefinition(list(config.regions))
    return dg.MultiPartitionsDefinition({"region": regions, "vintage": dg.StaticPartitionsDefinition(vintages)})


def define_step_partitions(config: ProjectConfig, step: StepDefinition) -> dg.PartitionsDefinition:
    """Return the partitions of the regions that `step` applies to."""
    regions = {name: region for name, region in config.regions.items() if name in step.regions}
    partitions = define_partitions(config.model_copy(update={"regions": regions}))
    return partitions.get_partitions_def_for_dimension("region") if step.across_vintages else partitions


def format_partition_key(partition: Partition) -> str:
    if partition.vintage == ALL_VINTAGES:
        return partition.region
    return dg.MultiPartitionKey({"region": partition.region, "vintage": str(partition.vintage)})
