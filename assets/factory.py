"""Build the partitioned asset of a step: reused when current, and validated before it is stored."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import dagster as dg

from tractline.assets import metadata
from tractline.assets.column_lineage import build_lineage_metadata
from tractline.assets.context import StepContext, build_step_context
from tractline.assets.highlights import build_highlights
from tractline.assets.namespace import Namespace
from tractline.assets.prefetching import import_methods_while_waiting, prefetch_steps, take_prefetched_output
from tractline.census.cache import DownloadCache
from tractline.config.plan import Plan, StepDefinition
from tractline.errors import TractlineError, format_count
from tractline.resources.census import CensusResource
from tractline.resources.io_manager import parse_partition_key
from tractline.run_tags import COMMAND_TAG, FORCE_TAG, REFRESH_TAG
from tractline.schemas.records import StepFailure
from tractline.storage.manifest import StagedOutput
from tractline.storage.store import PartitionStore

log = logging.getLogger(__name__)
#: Op names must be unique, and a deployment may have two ops for one step.
_EXACT_SUFFIX = "__scoped"


def is_scoped(plan: Plan, step: StepDefinition) -> bool:
    """Return whether `step` omits some regions, or reads the vintages of a step that does."""
    if step.across_vintages and any(is_scoped(plan, plan.steps[name]) for name in step.inputs):
        return True
    return step.group != "sources" and len(step.regions) < len(plan.project.config.regions)


def build_asset(
    plan: Plan,
    step: StepDefinition,
    partitions: dg.PartitionsDefinition,
    namespace: Namespace,
    *,
    is_exact: bool = False,
) -> dg.AssetsDefinition:
    """Return the asset of `step`. `is_exact` says that `partitions` has only the regions that it applies to."""
    key = namespace.get_asset_key(step.name)
    resource_keys = [namespace.get_resource_key(name) for name in ("project", "census", "io_manager")]
    op_names = {name: namespace.get_name(name) for name in plan.steps}
    # Dagster infers the mapping from regions to their vintages only between assets that have the same regions.
    mapping = dg.AllPartitionMapping() if is_exact and step.across_vintages else None
    mappings = {name: None if plan.steps[name].across_vintages else mapping for name in step.inputs}
    output = dg.AssetOut(
        key=key,
        description=f"{step.tables[0].description}\n\n{step.details}".strip(),
        group_name=namespace.get_name("change" if step.across_vintages else step.group or step.name.partition("/")[0]),
        code_version=step.code_version,
        metadata=metadata.build_definition_metadata(step),
        io_manager_key=resource_keys[-1],
        is_required=False,
    )
    build_check = partial(dg.AssetCheckSpec, asset=key, partitions_def=partitions)
    checks = [
        build_check(name, description=f"Great Expectations validates {', '.join(tables)} before anything is stored.")
        for name, tables in metadata.group_checked_tables(step).items()
    ]

    # A subsettable multi-asset can run its checks without its materialization.
    @dg.multi_asset(
        name=op_names[step.name] + (_EXACT_SUFFIX if is_exact else ""),
        outs={"result": output},
        deps=[dg.AssetDep(namespace.get_asset_key(name), partition_mapping=mappings[name]) for name in step.inputs],
        partitions_def=partitions,
        required_resource_keys=set(resource_keys),
        can_subset=True,
        op_tags={"dagster/priority": step.priority},
        check_specs=checks,
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        project, census, io_manager = (getattr(context.resources, name) for name in resource_keys)
        partition = parse_partition_key(context.partition_key)
        has_op = context.job_def.has_node_named
        selected = {name for name, op_name in op_names.items() if has_op(op_name) or has_op(op_name + _EXACT_SUFFIX)}
        store = io_manager.open_partition(plan.with_project(project), partition, context.run.run_id, selected)
        is_defined = store and step.name in store.steps
        if key not in context.selected_asset_keys:
            # Only checks are selected. Stored tables are immutable, so their outcomes still hold.
            if is_defined and (record := store.manifest.latest.get(step.name)):
                yield from metadata.iter_check_results(context, step, record.checks)
        elif is_defined:
            yield from _materialize_step(context, store, step.name, selected, census, namespace)
        else:
            # Without an output, Dagster would skip the downstream assets and report a backfill as failed.
            reason = f"The project file does not ask for {step.name} in {partition}"
            suffix = ", or fewer than two vintages have results." if step.across_vintages else "."
            yield dg.Output(None, metadata={"skipped": reason + suffix})
            # The UI lists a check under its latest result in any partition, which would otherwise be "Skipped".
            yield from metadata.iter_check_results(context, step, ())

    return asset


def _materialize_step(
    context: dg.AssetExecutionContext,
    store: PartitionStore,
    name: str,
    selected: set[str],
    census: CensusResource,
    namespace: Namespace,
) -> Iterator[Any]:
    run_id = context.run.run_id
    try:
        step_context = build_step_context(store, name)
        output = _get_step_output(step_context, store, selected, census, context.run)
    except (TractlineError, OSError) as error:
        log.info("%s: failed. %s", name, error)
        store.record_failure(name, StepFailure(run_id=run_id, message=str(error)))
        raise dg.Failure(str(error), allow_retries=False) from None
    except Exception as error:
        message = f"a fault in Tractline ({error!r}). The UI has the traceback."
        store.record_failure(name, StepFailure(run_id=run_id, message=message))
        raise
    record = output.record
    if problems := [f"in {check.table_name}, {check.problem}" for check in record.checks if check.blocks]:
        message = f"a check failed, so nothing was stored: {'; '.join(problems)}."
        store.record_failure(name, StepFailure(run_id=run_id, message=message, checks=record.checks))
        if name == "tracts" and (pull := step_context.inputs.get("acs")):
            # The cause may be a bad response from the API, which must not stay cached.
            DownloadCache(store.plan.project.state).evict(pull.record.sources)
            store.discard("acs")
        yield from metadata.iter_check_results(context, step_context.step, record.checks)
        raise dg.Failure(message, allow_retries=False)
    entries = build_highlights(step_context, output) | build_lineage_metadata(step_context, output, namespace)
    entries |= metadata.build_materialization_metadata(step_context.step, output)
    yield dg.Output(output, metadata=entries, data_version=dg.DataVersion(record.data_version))
    yield from metadata.iter_check_results(context, step_context.step, record.checks)


def _get_step_output(
    context: StepContext, store: PartitionStore, selected: set[str], census: CensusResource, run: dg.DagsterRun
) -> StagedOutput:
    """Return the stored output of a step if it is current, and otherwise compute it."""
    start = time.perf_counter()
    prefetched = take_prefetched_output(store, context.step.name)
    step, refresh = context.step, run.tags.get(REFRESH_TAG, "").lower()
    refresh_before = time.time() if refresh == "true" else float(refresh) if re.fullmatch(r"\d+\.\d+", refresh) else 0.0
    is_forced = run.tags.get(FORCE_TAG, "").lower() == "true"
    current = None if is_forced or store.get_stale_reason(step.name) else store.manifest.latest[step.name]
    if current and not (refresh_before and any("://" in source for source in current.sources)):
        return StagedOutput(current)
    from tractline.assets.staging import compute_step

    prefetch_steps(store, step.name, selected, run.run_id, is_forced)
    if step.uses_census:
        batch_id = run.tags.get(COMMAND_TAG) or run.tags.get("dagster/backfill") or run.run_id
        context = replace(context, census_client=census.create_client(context.project, refresh_before, batch_id))
    import_methods_while_waiting(store, selected)
    output = prefetched or compute_step(context, run.run_id)
    if current and output.record.data_version == current.data_version:
        return StagedOutput(current)  # The refresh found no revised data.
    row_count = next(filter(None, (table.rows for table in output.record.tables.values())), 0)
    log.info("%s: %s in %.1f s", step.name, format_count(row_count, "row"), time.perf_counter() - start)
    return output
