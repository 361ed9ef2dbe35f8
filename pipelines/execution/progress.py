"""The command line's progress log on standard error."""

import logging
from contextvars import ContextVar

import click

#: Prefixes each line; it names the partition that this process is running.
line_prefix = ContextVar("line_prefix", default="")


class _ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(line_prefix.get() + record.getMessage(), err=True)


_HANDLER, _LOGGER = _ProgressHandler(), logging.getLogger("tractline")


def start_progress_log() -> None:
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.addHandler(_HANDLER)


def has_progress_log() -> bool:
    return _HANDLER in _LOGGER.handlers
