"""`tractline ui`."""

import glob
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tractline.cli.options import project_option
from tractline.errors import TractlineError

_HOST = "127.0.0.1"


@click.command()
@project_option
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="The port on 127.0.0.1.")
@click.option(
    "--definitions",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    metavar="FILE.py",
    help="Serve the Dagster definitions in this file, which merge Tractline's with your own.",
)
def ui(directory: Path | None, port: int, definitions: Path | None) -> None:
    """Serve the Dagster UI for the project, on this machine only."""
    from tractline.config.gitignore import update_gitignore
    from tractline.config.project import load_project
    from tractline.disk import write_atomically
    from tractline.pipelines.execution.home import UI_URL_SETTING, get_server_urls, prepare_dagster_home
    from tractline.pipelines.names import (
        DEFINITIONS_FILE_SETTING,
        DEFINITIONS_MODULE,
        LOCATION,
        USER_DEFINITIONS_MODULE,
    )

    project, url = load_project(directory), f"http://{_HOST}:{port}"
    update_gitignore(project.directory)
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise TractlineError(f"Cannot use port {port}: {cause}. Choose another with --port.") from None
    if server_urls := get_server_urls(project):
        from tractline.pipelines.execution.servers import register_head

        if definitions:
            raise TractlineError("--definitions needs a single machine: a cluster's workers run only Tractline's.")
        register_head(project)
    location = {"module_name": DEFINITIONS_MODULE, "location_name": LOCATION}
    if definitions:
        location |= {"module_name": USER_DEFINITIONS_MODULE, "working_directory": str(definitions.parent)}
        os.environ[DEFINITIONS_FILE_SETTING] = str(definitions)
    # Dagster imports from the directory that it starts in, so by default that holds none of the user's files.
    workspace = project.state / "ui" / "workspace.yaml"
    write_atomically(workspace, json.dumps({"load_from": [{"python_module": location}]}, ensure_ascii=False).encode())
    home = prepare_dagster_home(project).resolve()
    if glob.has_magic(str(home)):  # Dagster treats the path of its settings as a glob.
        home, real_home = Path(tempfile.mkdtemp(prefix="tractline-"), "home"), home
        home.symlink_to(real_home)
    os.environ.update(server_urls | {UI_URL_SETTING: url}, DAGSTER_HOME=str(home), DAGSTER_DISABLE_TELEMETRY="1")
    os.environ["TRACTLINE_PROJECT"] = str(project.directory)
    click.echo(f"Starting the UI at {url}. Ctrl-C stops it.")
    # A script's background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(definitions.parent if definitions else workspace.parent)
    options = ["--workspace", str(workspace), "--host", _HOST, "--port", str(port), "--log-level", "warning"]
    companion = [sys.executable, "-P", "-m", "tractline.pipelines.execution.ui_companion"]
    subprocess.Popen([*companion, project.directory, url, str(os.getpid())])
    os.execv(sys.executable, [sys.executable, "-P", "-m", "dagster_dg_cli.cli", "dev", *options])
