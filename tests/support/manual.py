"""Parse and run the code blocks of the manual."""

import io
import os
import re
import shlex
from pathlib import Path

import duckdb
import pandas as pd
from click.testing import CliRunner

from tractline.cli import main

#: Commands that install, measure, or serve until they are stopped. They have tests of their own.
SKIPPED = ("make ", "pip ", ". .venv/", "python -m benchmarks", "tractline ui", "tractline worker")


def parse_code_blocks(text):
    """Return the language and the code of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, (arguments, result.output)
    return result.stdout


def run_query(*arguments):
    """Return the rows of `tractline sql`, and assert that there is at least one."""
    text = run_command("sql", "--format", "csv", *arguments)
    if text.startswith(("[", "┌")):  # The command chose its own format.
        return text
    rows = pd.read_csv(io.StringIO(text), dtype={"geoid": str})
    assert len(rows), arguments
    return rows


def run_shell(code):
    for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
        match shlex.split("" if line.strip().startswith(SKIPPED) else line, comments=True):
            case []:
                pass
            case ["tractline", "sql", *arguments]:
                run_query(*arguments)
            case ["tractline", *arguments]:
                run_command(*arguments)
            case ["cd", directory]:
                os.chdir(directory)
            case ["echo", text, ">", name]:
                Path(name).write_text(text + "\n")
            case _:
                raise AssertionError(f"{line} is neither run nor in SKIPPED")


def run_sql(code):
    if code.startswith("-- duckdb "):  # The block is for a separate DuckDB database.
        duckdb.connect().execute(code).close()
    else:
        for statement in filter(str.strip, code.split(";\n")):
            run_query(statement)


def run_page(text, on_toml=lambda code: None):
    """Run the blocks of a page in the current directory, and return the namespace that its Python blocks share."""
    namespace = {}
    runners = {"sh": run_shell, "sql": run_sql, "python": lambda code: exec(code, namespace), "toml": on_toml}
    for language, code in parse_code_blocks(text):
        if language not in ("", "text", "yaml"):
            runners[language](code)
    return namespace
