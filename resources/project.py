"""The project as a Dagster resource."""

from pathlib import Path

import dagster as dg

from tractline.config.project import Project, load_project


class ProjectResource(dg.ConfigurableResource[Project]):
    """Provides the validated project in `directory`."""

    directory: str
    #: The project as it was when the definitions were built, so that an edit does not affect runs in progress.
    snapshot: dg.ResourceDependency[Project | None] = None  # type: ignore[assignment]

    def create_resource(self, context: dg.InitResourceContext) -> Project:
        if self.snapshot and self.snapshot.directory == Path(self.directory):
            return self.snapshot
        return load_project(Path(self.directory))
