"""The job `verify`, and its execution by `tractline verify`."""

import os
from contextlib import closing

import dagster as dg

from tractline.assets.namespace import Namespace
from tractline.assets.registry import build_plan
from tractline.assets.verification import build_verification_checks
from tractline.config.project import Project
from tractline.errors import TractlineError
from tractline.pipelines import build_definitions
from tractline.pipelines.execution.job_request import DefinitionsSource, JobRequest
from tractline.pipelines.execution.job_runner import JobRunner
from tractline.pipelines.jobs import PROJECT_TAG, get_project_id
from tractline.pipelines.names import VERIFY_JOB
from tractline.verification import REGION_TAG, VINTAGE_TAG


def add_verification(project: Project, definitions: dg.Definitions) -> dg.Definitions:
    """Return the `definitions` of `project`, which have no key prefix, with the warehouse's checks and their job."""
    checks = build_verification_checks(build_plan(project), Namespace())
    job = dg.define_asset_job(
        VERIFY_JOB,
        dg.AssetSelection.checks(checks),
        description="Compare the warehouse with libpysal, spreg, mgwr and scikit-learn, as tractline verify does.",
        tags={PROJECT_TAG: get_project_id(project)},
        executor_def=dg.in_process_executor,
    )
    return dg.Definitions.merge(definitions, dg.Definitions(asset_checks=[checks], jobs=[job]))


class _VerifyRequest(JobRequest):
    @property
    def job_name(self) -> str:
        return VERIFY_JOB


def run_verify_job(project: Project, region: str | None, vintage: int | None) -> None:
    """Run the job in this process, and record it in the project's Dagster instance."""
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    tags = {tag: str(value) for tag, value in {REGION_TAG: region, VINTAGE_TAG: vintage}.items() if value}
    source = DefinitionsSource(lambda project: add_verification(project, build_definitions(project)))
    with closing(JobRunner(project, source)) as runner:
        result = runner.run_job(_VerifyRequest(project, tags))
    if result.error:
        raise TractlineError(result.error)
