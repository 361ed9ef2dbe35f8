"""Fixtures of the end-to-end tests."""

import pytest
from filelock import FileLock

from tests.support.helpers import ProjectDirectory
from tests.support.town import FULL_CONFIG, create_town_project


@pytest.fixture(scope="module")
def project(shared_directory, tmp_path_factory):
    """A module's copy of the town's study, which is run once however many workers share the tests."""
    name = "a [study]'s directory"
    with FileLock(shared_directory / "town.lock"):
        if not (shared_directory / name / "reports/index.html").exists():
            original = create_town_project(shared_directory / name, FULL_CONFIG)
            assert f"Reports: {original.path / 'reports/index.html'}\n" in original.run()
    copy = ProjectDirectory(tmp_path_factory.mktemp("reports") / name)
    return copy.copy_from(ProjectDirectory(shared_directory / name))
