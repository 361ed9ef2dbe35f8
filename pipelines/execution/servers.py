"""Check that a cluster's servers answer, and that its machines have one Tractline and one project directory."""

import json
import uuid
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec

import dagster as dg

from tractline.code_version import get_code_version, list_modules
from tractline.config.project import Project
from tractline.disk import write_atomically
from tractline.errors import TractlineError
from tractline.pipelines.execution.home import POSTGRES_SETTING, REDIS_SETTING, get_server_urls
from tractline.pipelines.execution.instance import open_instance

_HEAD_KEY = "tractline/head"
START_HEAD_HINT = 'Start "tractline ui" on the head machine, with the same settings.'


def check_servers(project: Project) -> None:
    """Raise if PostgreSQL or Redis is unusable. Messages give only host and port, since a URL may hold a password."""
    if not (urls := get_server_urls(project)):
        raise TractlineError(f"Set {POSTGRES_SETTING} and {REDIS_SETTING} to the addresses of the cluster's servers.")
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise TractlineError('Workers need the cluster extra. In Tractline\'s directory: pip install ".[cluster]"')
    _check_postgres(urls[POSTGRES_SETTING])
    _check_redis(urls[REDIS_SETTING])


def _check_postgres(url: str) -> None:
    import sqlalchemy

    try:
        address = sqlalchemy.make_url(url)
        if address.drivername != "postgresql+psycopg2" or "@" in (address.host or ""):
            raise ValueError
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise _build_url_error(POSTGRES_SETTING, "postgresql://user:password@host:5432/database") from None
    engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool, connect_args={"connect_timeout": 5})
    try:
        engine.connect().close()
    except sqlalchemy.exc.DBAPIError as error:
        endpoint = f"{address.host or 'localhost'}:{address.port or 5432}"
        cause = str(error.orig).rpartition("failed: ")[2]
        raise _build_connection_error("PostgreSQL", endpoint, POSTGRES_SETTING, cause) from None


def _check_redis(url: str) -> None:
    import redis

    try:
        client = redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5)
    except ValueError:
        raise _build_url_error(REDIS_SETTING, "redis://:password@host:6379/0") from None
    try:
        with client:
            client.ping()
    except redis.RedisError as error:
        address = client.get_connection_kwargs()
        endpoint = f"{address.get('host', 'localhost')}:{address.get('port', 6379)}"
        raise _build_connection_error("Redis", endpoint, REDIS_SETTING, str(error).rpartition(". ")[2]) from None


def _build_url_error(name: str, form: str) -> TractlineError:
    return TractlineError(f"{name} must look like {form}. In a password, write @ as %40, / as %2F and # as %23.")


def _build_connection_error(server: str, endpoint: str, name: str, cause: str) -> TractlineError:
    cause = " ".join(cause.strip().partition("\n")[0].split()).rstrip(".")
    return TractlineError(f"Cannot use {server} at {endpoint}: {cause}. Start the server, or correct {name}.")


def register_head(project: Project) -> None:
    """Record the head's version, and a token in its project directory, for the other machines to compare."""
    check_servers(project)
    token = uuid.uuid4().hex
    write_atomically(project.state / "cluster" / "token", token.encode())
    with open_instance(project) as instance:
        instance.daemon_cursor_storage.set_cursor_values({_HEAD_KEY: json.dumps([get_version(), token])})


def check_version(instance: dg.DagsterInstance) -> None:
    if (head_version := _read_head_record(instance)[0]) != get_version():
        raise TractlineError(
            f"This machine has Tractline {get_version()}, and the head has {head_version}. "
            'Install the same on both, and restart "tractline ui" and the workers.'
        )


def check_directory(project: Project, instance: dg.DagsterInstance) -> None:
    path = project.state / "cluster" / "token"
    if not path.exists() or path.read_text() != _read_head_record(instance)[1]:
        raise TractlineError(f"{project.directory} is not the directory that the head works in. Mount that one.")


@cache
def get_version() -> str:
    """Return the release, and a hash of the source and of the libraries, on which code versions depend."""
    return f"{version('tractline')} (code version {get_code_version(*list_modules())})"


def _read_head_record(instance: dg.DagsterInstance) -> list[str]:
    if not (stored := instance.daemon_cursor_storage.get_cursor_values({_HEAD_KEY})):
        raise TractlineError(f"This cluster has no head yet. {START_HEAD_HINT}")
    return json.loads(stored[_HEAD_KEY])
