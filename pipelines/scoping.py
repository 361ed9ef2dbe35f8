"""Give an analysis of some regions only their partitions, so that a backfill does not show it in the others."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import dagster as dg

type _Assets = Mapping[dg.AssetKey, dg.AssetsDefinition]

#: For the op of each analysis that omits some regions, a function that builds its asset without their partitions.
scoped_builders = WeakKeyDictionary[Any, Callable[[], dg.AssetsDefinition]]()
_UNCHANGED_FIELDS = ("resources", "executor", "loggers", "asset_checks", "metadata", "component_tree")


def restrict_partitions(definitions: dg.Definitions) -> dg.Definitions:
    """Return `definitions`, in which each of Tractline's analyses has only the partitions of its regions."""
    assets: list[Any] = [*(definitions.assets or ())]
    executable = [asset for asset in assets if isinstance(asset, dg.AssetsDefinition) and asset.is_executable]
    shared = {asset.key: asset for asset in executable if asset.node_def in scoped_builders}
    others = [asset for asset in executable if asset.node_def not in scoped_builders]
    if not shared or any(
        _needs_shared_partitions(each, shared) for each in [*others, *(definitions.asset_checks or ())]
    ):
        return definitions
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return _replace_assets(definitions, shared, others)


def _replace_assets(definitions: dg.Definitions, shared: _Assets, others: list[dg.AssetsDefinition]) -> dg.Definitions:
    scoped = {key: _build_scoped_asset(asset) for key, asset in shared.items()}
    replacements: dict[Any, Any] = {shared[key]: asset for key, asset in scoped.items()}
    for asset in others:
        if asset.dependency_keys & scoped.keys():
            replacements[asset] = asset.map_asset_specs(partial(_map_dependencies, scoped))
    return dg.Definitions(
        assets=[replacements[asset] if asset in [*replacements] else asset for asset in definitions.assets or ()],
        **_resolve_jobs(definitions, shared),
        **{name: getattr(definitions, name) for name in _UNCHANGED_FIELDS},
    )


def _needs_shared_partitions(asset: dg.AssetsDefinition, shared: _Assets) -> bool:
    """Return whether `asset` maps the partitions of one of `shared` in its own way, or checks each of them."""
    return any(check.partitions_def and check.asset_key in shared for check in asset.check_specs) or any(
        dep.partition_mapping or spec.partitions_def not in (None, shared[dep.asset_key].partitions_def)
        for spec in asset.specs
        for dep in spec.deps
        if dep.asset_key in shared
    )


def _build_scoped_asset(asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """Return `asset` on its regions' partitions, with any owners, tags or other attributes that the user gave it."""
    [spec] = asset.specs
    return scoped_builders[asset.node_def]().map_asset_specs(
        lambda scoped: spec.replace_attributes(partitions_def=scoped.partitions_def, deps=scoped.deps)
    )


def _map_dependencies(scoped: _Assets, spec: dg.AssetSpec) -> dg.AssetSpec:
    """Return `spec` with mappings under which a partition that an upstream asset lacks is no input, and no error."""
    if not spec.partitions_def:
        return spec
    deps = [
        dg.AssetDep(dep.asset_key, partition_mapping=_build_mapping(scoped[dep.asset_key].partitions_def))
        if dep.asset_key in scoped
        else dep
        for dep in spec.deps
    ]
    return spec.replace_attributes(deps=deps)


def _build_mapping(upstream: Any) -> dg.PartitionMapping:
    if not isinstance(upstream, dg.MultiPartitionsDefinition):
        return dg.StaticPartitionMapping({key: key for key in upstream.get_partition_keys()})
    mappings = {name: _build_mapping(upstream.get_partitions_def_for_dimension(name)) for name in ("region", "vintage")}
    return dg.MultiPartitionMapping({name: dg.DimensionPartitionMapping(name, mappings[name]) for name in mappings})


def _resolve_jobs(definitions: dg.Definitions, shared: _Assets) -> dict[str, Any]:
    """Return the jobs, sensors and schedules of `definitions`, with each job that selects one of `shared` resolved.

    The assets of a job must have the same partitions, so such a job keeps the unrestricted assets.
    """

    def resolve_job(job: Any) -> Any:
        resolved = definitions.resolve_job_def(job.name)
        return resolved if any(resolved.has_node_named(asset.node_def.name) for asset in shared.values()) else job

    schedules = [definitions.resolve_schedule_def(schedule.name) for schedule in definitions.schedules or ()]
    return {
        "jobs": [resolve_job(job) for job in definitions.jobs or ()],
        "sensors": [
            sensor.with_updated_jobs([resolve_job(job) for job in sensor.jobs]) if sensor.has_jobs else sensor
            for sensor in definitions.sensors or ()
        ],
        "schedules": [schedule.with_updated_job(resolve_job(schedule.job)) for schedule in schedules],
    }
