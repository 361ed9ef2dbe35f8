import gc
import os
import signal
import tempfile
from pathlib import Path

# pytest's workers occupy every core, so more threads would only spin. This must precede the import of NumPy.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.fake_census import FakeCensusServer
from tests.support.helpers import ROOT, ProjectDirectory, serve_delaware

# As a background job, pytest would pass an ignored SIGINT on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Unless a test starts a fake server, the hosts are not URLs at all, so that nothing can call the real ones.
os.environ.update(TRACTLINE_CENSUS_API_URL="none", TRACTLINE_CENSUS_FILES_URL="none", DAGSTER_DISABLE_TELEMETRY="1")
for name in ("CENSUS_API_KEY", "DAGSTER_HOME", "TRACTLINE_PROJECT", "TRACTLINE_POSTGRES_URL", "TRACTLINE_REDIS_URL"):
    os.environ.pop(name, None)
# No test or subprocess uses the real user's cache. Hashes of modules persist; downloads last for one session.
_SESSION_CACHE = tempfile.TemporaryDirectory(prefix="tractline-cache-")
os.environ.update(XDG_CACHE_HOME=str(ROOT / ".pytest_cache/user"), TRACTLINE_CACHE_DIR=_SESSION_CACHE.name)


@pytest.fixture(autouse=True)
def isolate_user_cache(monkeypatch):
    """Give each test an empty user's tier of the download cache, since a port, and so a host, may be reused."""
    with tempfile.TemporaryDirectory(prefix="tractline-cache-", ignore_cleanup_errors=True) as directory:
        monkeypatch.setenv("TRACTLINE_CACHE_DIR", directory)
        yield


@pytest.fixture(scope="module", autouse=True)
def freeze_earlier_objects():
    """Keep the garbage collection before each run of a partition from scanning what earlier modules imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The directory of real ACS tables and published figures."""
    directory = os.environ.get("TRACTLINE_TEST_DATA")
    if not directory:
        pytest.skip("TRACTLINE_TEST_DATA does not name the directory of real data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A temporary directory that all of this session's workers share."""
    root = tmp_path_factory.getbasetemp()
    return (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "shared"


@pytest.fixture(scope="session")
def demo(shared_directory):
    """The demo, which is run once however many workers share the tests."""
    directory = ProjectDirectory(shared_directory / "demo")
    with FileLock(shared_directory / "demo.lock"):
        result = directory.invoke_command("demo")
    assert result.exit_code == 0, result.output
    return directory


@pytest.fixture
def directory(tmp_path):
    return ProjectDirectory(tmp_path / "my [study]'s directory")


@pytest.fixture(scope="session", autouse=True)
def run_partitions_serially():
    """Run partitions in the test's process, because each worker process of each run would repeat the imports.

    Commands that a test starts as subprocesses still use the process pool.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("tractline.pipelines.execution.runner.count_cores", lambda: 1)
        yield


@pytest.fixture
def empty_service(monkeypatch):
    with FakeCensusServer() as server:
        yield server.set_environment(monkeypatch)


@pytest.fixture
def service(empty_service):
    """The fake Census server, with a simulated Delaware for 2015 and 2020."""
    return serve_delaware(empty_service)
