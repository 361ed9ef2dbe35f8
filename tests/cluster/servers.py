"""PostgreSQL and Redis on loopback, with passwords, for as long as a test needs them."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ui import find_free_port, wait_until

PASSWORD = "never-shown-5f2c"


def find_program(name):
    """Debian keeps PostgreSQL's programs off the path."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return found or pytest.fail(f"{name} is not installed. On Debian: apt-get install postgresql redis-server")


@contextmanager
def _run_server(command, ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(lambda: subprocess.run(ready, capture_output=True).returncode == 0, seconds=60)
            yield
        finally:
            server.terminate()


@contextmanager
def serve_postgres():
    with tempfile.TemporaryDirectory() as directory:
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(directory, user)
        Path(directory, "password").write_text(PASSWORD)
        create = [
            find_program("initdb"),
            "--no-sync",
            "--username=tractline",
            "--auth=scram-sha-256",
            "--pwfile=password",
        ]
        subprocess.run([*create, "--encoding=UTF8", "data"], cwd=directory, user=user, check=True, capture_output=True)
        address = ["-h", "127.0.0.1", "-p", str(port := find_free_port())]
        start = [find_program("postgres"), "-D", "data", "-k", "", *address]
        with _run_server(start, [find_program("pg_isready"), *address], cwd=directory, user=user):
            yield f"postgresql://tractline:{PASSWORD}@127.0.0.1:{port}/postgres"


def run_query(url, query):
    return subprocess.check_output([find_program("psql"), "-Atc", query, url], text=True).strip()


def drop_connections(url, application):
    """As a restart of the server does. Gives their number."""
    query = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{application}'"
    return run_query(url, query).count("t")


@contextmanager
def serve_redis():
    port = str(find_free_port())
    start = [
        find_program("redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--save",
        "",
        "--requirepass",
        PASSWORD,
    ]
    with _run_server(start, [find_program("redis-cli"), "-p", port, "ping"]):
        yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
