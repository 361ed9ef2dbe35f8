"""The URLs at which `tractline ui` serves a project's reports."""

from tractline.config.project import Project
from tractline.disk import write_atomically
from tractline.hashing import hash_json

#: One above the UI's default port.
_DEFAULT_PORT = "3001"
_PORT_FILE = "ui/report_port"


def get_url_prefix(project: Project) -> str:
    """Return a path that identifies the project, so that a link never opens another project's report."""
    return f"/{hash_json(str(project.directory))[:8]}"


def record_port(project: Project, port: int) -> None:
    write_atomically(project.state / _PORT_FILE, str(port).encode())


def get_report_url(project: Project, page: str) -> str:
    """Return the URL of `page`, a path within the reports, on the port that the UI used last."""
    path = project.state / _PORT_FILE
    return f"http://127.0.0.1:{path.read_text() if path.exists() else _DEFAULT_PORT}{get_url_prefix(project)}/{page}"
