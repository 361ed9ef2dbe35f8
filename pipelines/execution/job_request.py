"""The request for one run of an update, and its result. Both cross process boundaries."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tractline.config.project import Project
from tractline.config.schema import Partition
from tractline.pipelines.names import OVER_TIME_JOB, PUBLISH_JOB, STUDY_JOB


@dataclass(frozen=True)
class DefinitionsSource:
    """How to build a project's Dagster definitions in the process that executes a run."""

    build: Callable[[Project], Any]
    key_prefix: str | None = None
    is_picklable: bool = True


@dataclass(frozen=True)
class JobRequest:
    project: Project
    tags: dict[str, str]
    #: None for the publish job.
    partition: Partition | None = None

    @property
    def job_name(self) -> str:
        if not self.partition:
            return PUBLISH_JOB
        return STUDY_JOB if self.partition.vintage else OVER_TIME_JOB


@dataclass(frozen=True)
class JobResult:
    error: str | None
    materialization_count: int = 0
    notices: list[str] = field(default_factory=list)
