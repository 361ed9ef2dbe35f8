"""Every use of Dagster's non-public APIs. docs/benchmarks.md gives what each saves over the public route."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.definitions.repository_definition import SINGLETON_REPOSITORY_NAME
from dagster._core.execution.api import execute_run
from dagster._core.instance import InstanceRef
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.run_coordinator import SubmitRunContext
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value
from dagster._utils import send_interrupt as send_interrupt
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster._utils.interrupts import capture_interrupts
from filelock import FileLock

from tractline.disk import replace_atomically
from tractline.pipelines.execution.shard_archives import ARCHIVE_SUFFIX, archive_shard, restore_shard
from tractline.pipelines.names import DEFINITIONS_MODULE, LOCATION

_MAX_OPEN_SHARDS = 4
#: The logs of this many of the latest runs stay uncompressed.
RECENT_RUN_COUNT = 10


def get_launcher_instance(launcher: Any) -> dg.DagsterInstance:
    return launcher._instance


def is_builtin_location(run: dg.DagsterRun) -> bool:
    """Return whether `run` comes from the code location of `tractline ui`, without user definitions."""
    pointer = run.job_code_origin and run.job_code_origin.repository_origin.code_pointer
    return getattr(pointer, "module", None) == DEFINITIONS_MODULE


def execute_launched_run(run: dg.DagsterRun, instance: dg.DagsterInstance, job: dg.JobDefinition | None) -> None:
    """Execute the existing `run` in this process. Without `job`, it is loaded from the run's code location."""
    assert run.job_code_origin
    with capture_interrupts():
        execute_run(InMemoryJob(job) if job else recon_job_from_origin(run.job_code_origin), run, instance)


def unpack_run_id(task_argument: Any) -> str:
    """Return the run ID in the argument of a task that `CeleryRunLauncher` sent."""
    return unpack_value(task_argument, ExecuteRunArgs).run_id


def submit_run(instance: dg.DagsterInstance, job: dg.JobDefinition, tags: dict[str, str]) -> None:
    """Queue a run of `job` in the head's code location, without starting a code server."""
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(LOCATION), SINGLETON_REPOSITORY_NAME)
    code = ReconstructableRepository.for_module(DEFINITIONS_MODULE, "defs").get_python_origin()
    remote_origin, code_origin = repository.get_job_origin(job.name), code.get_job_origin(job.name)
    run = instance.create_run_for_job(job, tags=tags, remote_job_origin=remote_origin, job_code_origin=code_origin)
    instance.run_coordinator.submit_run(SubmitRunContext(run, workspace=None))  # type: ignore[arg-type]


class PooledInstance(dg.DagsterInstance):
    """Pools its connections to PostgreSQL. Dagster opens one for each event, and over a hundred to queue a run."""

    # Dagster requires these of a custom instance class.
    config_schema = staticmethod(dict[str, Any])
    config_defaults = staticmethod(InstanceRef.config_defaults)

    def __init__(self, **components: Any) -> None:
        super().__init__(**components)
        self.optimize_for_webserver(statement_timeout=600_000, pool_recycle=300, max_overflow=-1)

    @property
    def _engines(self) -> list[sqlalchemy.Engine]:
        storages: list[Any] = [self.run_storage, self.event_log_storage, self.schedule_storage]
        return [storage._engine for storage in storages]

    def optimize_for_webserver(self, statement_timeout: int, pool_recycle: int, max_overflow: int) -> None:
        super().optimize_for_webserver(statement_timeout, pool_recycle, max_overflow)
        # A restart of the server would otherwise fail a step, and such a run is not retried.
        for engine in self._engines:
            engine.pool._pre_ping = True

    def dispose(self) -> None:
        super().dispose()
        for engine in self._engines:
            engine.dispose()


class PooledEventLogStorage(SqliteEventLogStorage):
    """Dagster's SQLite event log, without a new engine for each event, and with older runs' files compressed."""

    def __init__(self, inst_data: Any = None) -> None:
        self._inst_data = inst_data
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self._tables: set[str] = set()

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> PooledEventLogStorage:
        return cls(inst_data)

    def register_instance(self, instance: dg.DagsterInstance) -> None:
        """Derive the directory from the instance's, so that the settings hold no path and a project can be moved."""
        super().__init__(str(Path(instance.root_directory, "history", "runs")), self._inst_data)
        super().register_instance(instance)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            self._engines[shard] = engine = self._engines.pop(shard, None) or self._open_shard(shard)
            if len(self._engines) > _MAX_OPEN_SHARDS:
                self._engines.pop(next(iter(self._engines))).dispose()
            with engine.begin() as connection:
                yield connection

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        if event.dagster_event and (event.dagster_event.is_job_success or event.dagster_event.is_job_failure):
            # A process that exits with the file open would leave its write-ahead log of 4 MB.
            with self._connect(event.run_id) as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        # The UI watches this file for a run's new events, and they wait in its write-ahead log.
        os.utime(self.path_for_shard(event.run_id))

    def get_all_run_ids(self) -> list[str]:
        return [*super().get_all_run_ids(), *(path.stem for path in self._list_archives())]

    def archive_runs(self, unfinished_run_ids: Collection[str]) -> None:
        """Compress the events of each finished run but the latest."""
        paths = [Path(self.path_for_shard(run_id)) for run_id in {*super().get_all_run_ids()} - {*unfinished_run_ids}]
        if len(paths) > RECENT_RUN_COUNT:
            self._close_engines()
            with self._get_shard_lock():
                for path in sorted(filter(Path.exists, paths), key=os.path.getmtime)[:-RECENT_RUN_COUNT]:
                    archive_shard(path)

    def delete_events(self, run_id: str) -> None:
        super().delete_events(run_id)
        self._close_engines()

    def wipe(self) -> None:
        self._close_engines()
        super().wipe()
        for path in self._list_archives():
            path.unlink()

    def dispose(self) -> None:
        self._close_engines()
        super().dispose()

    def _close_engines(self) -> None:
        with self._db_lock:
            while self._engines:
                self._engines.popitem()[1].dispose()

    def _open_shard(self, shard: str) -> sqlalchemy.Engine:
        path = Path(self.path_for_shard(shard))
        engine = _create_engine(path)
        if shard != INDEX_SHARD_NAME:
            with self._get_shard_lock():
                restore_shard(path)
                if not path.exists():
                    self._create_shard(path)
                with engine.connect() as connection:  # From its first read on, the file is not archived.
                    connection.exec_driver_sql("PRAGMA schema_version")
        return engine

    def _list_archives(self) -> list[Path]:
        return list(Path(self._base_dir).glob(f"[!.]*{ARCHIVE_SUFFIX}"))

    def _get_shard_lock(self) -> FileLock:
        return FileLock(Path(self._base_dir, "create.lock"))

    def _create_shard(self, path: Path) -> None:
        """Create a run's database by copying an empty one, which avoids loading all of Dagster's migrations."""
        empty = path.with_name(f"empty-{dg.__version__}.sqlite")
        if not empty.exists():
            with replace_atomically(empty) as temporary_path:
                self._initdb(engine := _create_engine(temporary_path, sqlalchemy.NullPool))
                engine.dispose()
        with replace_atomically(path) as temporary_path:
            shutil.copyfile(empty, temporary_path)


def _create_engine(path: Path, pool: type[sqlalchemy.Pool] = sqlalchemy.StaticPool) -> sqlalchemy.Engine:
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    engine = sqlalchemy.create_engine(url, poolclass=pool, connect_args={"timeout": 60, "check_same_thread": False})
    # With a write-ahead log, this can lose the last events in a power cut, and cannot damage the file.
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
    return engine
