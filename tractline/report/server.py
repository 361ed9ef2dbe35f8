"""Serve a project's reports on loopback. A browser does not follow a link from the Dagster UI to a file."""

from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tractline.config.project import Project
from tractline.report.links import get_url_prefix, record_port


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, prefix: str, *arguments: Any, **options: Any) -> None:
        self._prefix = prefix
        super().__init__(*arguments, **options)

    def send_head(self) -> Any:
        # Checking the host keeps a web page from reading the reports through a name that resolves to loopback.
        host = self.headers.get("Host", "").partition(":")[0]
        if host not in ("127.0.0.1", "localhost") or not self.path.startswith(f"{self._prefix}/"):
            self.send_error(HTTPStatus.NOT_FOUND, "The UI of another project is running")
            return None
        self.path = self.path.removeprefix(self._prefix)
        return super().send_head()

    def log_message(self, *_: Any) -> None:
        pass


def create_report_server(project: Project, directory: str, port: int) -> ThreadingHTTPServer:
    """Return a server of `directory` on `port`, or on any free port if that is taken, and record its port."""
    handler = partial(_Handler, get_url_prefix(project), directory=directory)
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    except OSError, OverflowError:
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    record_port(project, server.server_port)
    return server
