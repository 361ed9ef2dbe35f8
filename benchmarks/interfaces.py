"""One feature through the interfaces that need a project: the command line, a Dagster run and SQL."""

import os
import shutil
from functools import cache
from pathlib import Path

import dagster as dg

from benchmarks.features import FEATURES, VARIABLES
from benchmarks.harness import measure_elapsed, measure_tractline
from benchmarks.regions import GROUPS, REGIONS
from tractline.assets.registry import build_plan
from tractline.config.project import load_project
from tractline.pipelines import build_definitions
from tractline.pipelines.execution.instance import open_instance
from tractline.processes import tune_garbage_collector
from tractline.run_tags import FORCE_TAG


@cache
def _create_base_project(parent, size, with_margins, over_time):
    """A project whose tracts and default weights are made, so that a feature is timed as it is added to a study."""
    directory = Path(parent, f"{os.getpid()}-{size}-{with_margins}-{over_time}")
    directory.mkdir()
    section = REGIONS[size].write_section(directory, with_margins, over_time)
    (directory / "tractline.toml").write_text(f"report = false\ninclude = {[*VARIABLES, *GROUPS]}\n{section}")
    measure_tractline(directory, "run")
    return directory


def _materialize_last_asset(directory, region):
    """Recompute the project's last asset and publish it, as two runs from the UI do."""
    project = load_project(directory)
    step, definitions = [*build_plan(project).steps.values()][-1], build_definitions(project)
    job, key = ("over_time", region) if step.across_vintages else ("study", f"{region}|2019")
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    options = dict(
        partition_key=key, asset_selection=[dg.AssetKey.from_user_string(step.name)], tags={FORCE_TAG: "true"}
    )
    with open_instance(project) as instance:
        definitions.resolve_job_def(job).execute_in_process(quiet, instance, **options)
        definitions.resolve_job_def("publish").execute_in_process(quiet, instance)


def measure(parent, index):
    """Return, by size, the seconds through each interface and the command's peak MB."""
    tune_garbage_collector()
    feature, columns = FEATURES[index], {}
    for size in filter(feature.size.__ge__, REGIONS):
        directory = Path(parent, f"{index}-{size}")
        shutil.copytree(
            _create_base_project(parent, size, feature.with_margins, feature.over_time), directory, symlinks=True
        )
        with (directory / "tractline.toml").open("a") as file:
            file.write(feature.section)
        command, peak = measure_tractline(directory, "run")
        for _ in range(1 if columns else 2):  # The UI's processes have made their imports before.
            dagster = measure_elapsed(
                lambda directory=directory, size=size: _materialize_last_asset(directory, REGIONS[size].name)
            )
        query = f"SELECT if(count(*) = 0, error('no rows'), count(DISTINCT hash(t))) FROM {feature.table} t"
        sql, _ = measure_tractline(directory, "sql", query)
        columns[size] = {"Command": command, "Dagster": dagster, "SQL": sql, "Peak MB": peak}
        shutil.rmtree(directory)
    return columns
