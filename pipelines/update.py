"""Bring a project up to date: its stale partitions, then its steps across vintages, then publishing.

Both `tractline run` and the `update` job call this. Dagster is imported only if there is something to run.
"""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from tractline.assets.registry import build_plan
from tractline.config.gitignore import update_gitignore
from tractline.config.project import Project
from tractline.config.schema import ALL_VINTAGES, Partition
from tractline.errors import TractlineError, format_count, format_examples, prefix_errors, validate_choice
from tractline.pipelines.execution.job_request import DefinitionsSource, JobRequest
from tractline.pipelines.execution.runner import RunJobs, open_runner
from tractline.pipelines.releases import add_new_vintages
from tractline.report.directory import ReportDirectory
from tractline.run_tags import COMMAND_TAG, FORCE_TAG, REFRESH_TAG
from tractline.storage.locks import hold_command_lock
from tractline.storage.store import PartitionStore, open_stores
from tractline.warehouse.builds import is_published

log = logging.getLogger(__name__)

type RunErrors = dict[Partition, str | None]


@dataclass
class UpdateResult:
    #: The store of each selected partition, with "made", "unchanged" or "failed".
    states: dict[PartitionStore, str] = field(default_factory=dict)
    #: The stores whose published results changed.
    changed: list[PartitionStore] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    #: Each distinct error once, with the partitions that it affects.
    errors: list[str] = field(default_factory=list)


def update_project(
    project: Project,
    source: DefinitionsSource,
    *,
    regions: Sequence[str] = (),
    vintages: Sequence[int] = (),
    force: bool = False,
    refresh: bool = False,
    run_jobs: RunJobs | None = None,
) -> UpdateResult:
    """Run the stale partitions among `regions` and `vintages`, by default all, and publish the results.

    `run_jobs` is a runner that stays open across updates. Without it, one is opened if there is something to run.
    """
    update_gitignore(project.directory)
    plan = build_plan(project := add_new_vintages(project, refresh=refresh))
    selected = _select_partitions(project, regions, vintages)

    def list_due(stores: Sequence[PartitionStore], *, over_time: bool) -> list[Partition]:
        rerun = force or (refresh and not over_time)
        stores = [s for s in stores if s.partition in selected and (s.partition.vintage == ALL_VINTAGES) == over_time]
        return [store.partition for store in stores if rerun or store.get_status().state != "fresh"]

    stores, result, run_errors = open_stores(plan), UpdateResult(), {}
    previous_runs = {store.partition: _get_run_ids(store) for store in stores}
    due, due_over_time = list_due(stores, over_time=False), list_due(stores, over_time=True)
    if due or due_over_time or not is_published(project, stores) or ReportDirectory(project).is_due():
        log.info("Running %s.", format_count(len(due), "partition"))
        tags = {COMMAND_TAG: uuid.uuid4().hex, **({FORCE_TAG: "true"} if force else {})}
        refresh_tags = {REFRESH_TAG: f"{time.time():.3f}"} if refresh else {}
        runner = nullcontext(run_jobs) if run_jobs else open_runner(project, source, max(len(due), len(due_over_time)))
        # The lock keeps the sensor of a running UI from publishing between these runs.
        with runner as run_jobs, hold_command_lock(project.state):
            run_errors = _run_partitions(run_jobs, project, due, tags | refresh_tags)
            if project.open_vintages:
                # "latest" advances once the newest vintage has succeeded, which can make its steps stale.
                plan = plan.reload()
                stale = [
                    s.partition for s in open_stores(plan) if s.partition in due and s.get_status().state == "stale"
                ]
                run_errors |= _run_partitions(run_jobs, plan.project, stale, tags)
            run_errors |= _run_partitions(run_jobs, plan.project, list_due(open_stores(plan), over_time=True), tags)
            if project.warehouse.exists() or any(store.published for store in open_stores(plan)):
                [publishing] = run_jobs([JobRequest(plan.project, tags)])
                if not publishing.materialization_count:
                    raise TractlineError(publishing.error or "publishing was stopped.")
                result.notices, result.errors = publishing.notices, [publishing.error] if publishing.error else []
        stores = open_stores(plan)
    partitions_by_error = defaultdict(list)
    for store in (store for store in stores if store.partition in selected):
        is_changed = _get_run_ids(store) != previous_runs.get(store.partition, {})
        errors = _list_errors(store, run_errors.get(store.partition))
        result.states[store] = "failed" if errors else "made" if is_changed else "unchanged"
        if is_changed:
            result.changed.append(store)
        for error in errors:
            partitions_by_error[error].append(store.partition)
    result.errors[:0] = [f"{format_examples(partitions)}, {error}" for error, partitions in partitions_by_error.items()]
    return result


def _run_partitions(run_jobs: RunJobs, project: Project, due: list[Partition], tags: dict[str, str]) -> RunErrors:
    results = run_jobs([JobRequest(project, tags, partition) for partition in due]) if due else []
    return {partition: result.error for partition, result in zip(due, results, strict=True)}


def _get_run_ids(store: PartitionStore) -> dict[str, str]:
    return {name: record.run_id for name, record in store.published.items()}


def _list_errors(store: PartitionStore, run_error: str | None) -> list[str]:
    state, reason = store.get_status()
    if state == "fresh" and not run_error:
        return []
    return store.list_errors() or [run_error or f"it is {state}: {reason}. Run again."]


def _select_partitions(project: Project, regions: Sequence[str], vintages: Sequence[int]) -> set[Partition]:
    """Return the matching partitions, and the partition across vintages of each of their regions."""
    for region in regions:
        with prefix_errors("--region"):
            validate_choice("region", region, project.config.regions)
    selected = {partition for partition in project.config.partitions if not regions or partition.region in regions}
    available = sorted({partition.vintage for partition in selected})
    for vintage in vintages:
        if vintage not in available:
            choices = format_examples(available, 20)
            raise TractlineError(f"--vintage: the project file does not ask for {vintage}. It has {choices}.")
    selected = {partition for partition in selected if not vintages or partition.vintage in vintages}
    return selected | {partition._replace(vintage=ALL_VINTAGES) for partition in selected}
