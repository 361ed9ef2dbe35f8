"""Whether the warehouse reflects the project file and the user's files."""

from tractline.config.plan import Plan
from tractline.config.project import Project
from tractline.config.watch import hash_snapshot
from tractline.storage.store import open_stores
from tractline.warehouse.builds import is_published

#: Holds the version of the project's inputs, if every partition was current when it was last published.
_FRESHNESS_FILE = "published_config"


def hash_inputs(project: Project) -> str:
    """Return a version that changes when the project file or one of the user's files is saved."""
    return project.version + hash_snapshot(project.directory)


def record_freshness(project: Project, inputs_version: str) -> None:
    """Record that the warehouse reflects the inputs of `inputs_version`, which is empty if it reflects none."""
    (project.state / _FRESHNESS_FILE).write_text(inputs_version)


def is_warehouse_outdated(plan: Plan) -> bool:
    # The full check reads every manifest and hashes every input file, which a query should not have to wait for.
    path = plan.project.state / _FRESHNESS_FILE
    if path.exists() and path.read_text() == hash_inputs(plan.project):
        return False
    stores = open_stores(plan)
    return not is_published(plan.project, stores) or any(store.is_outdated() for store in stores)
