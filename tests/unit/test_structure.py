"""Non-public Dagster modules stay in their adapter, and the quick commands import nothing slow."""

import re
import subprocess
import sys

import duckdb
import pytest

from tractline.code_version import list_modules


def test_only_the_adapter_imports_non_public_dagster_modules():
    pattern = re.compile(r"(from|import) dagster\w*(\.\w+)*\._")
    modules = [name for name, path in list_modules().items() if pattern.search(path.read_text())]
    assert modules == ["tractline.pipelines.execution.dagster_adapter"]


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["sql", "SELECT 1"], ["run", "--region", "typo"]])
def test_quick_commands_import_neither_dagster_nor_the_scientific_stack(directory, arguments):
    directory.invoke_command("init")
    duckdb.connect(directory.path / "warehouse.duckdb").close()
    command = [sys.executable, "-X", "importtime", "-m", "tractline", *arguments]
    log = subprocess.run(command, cwd=directory.path, capture_output=True, text=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tractline.cli" in modules and not modules & {"dagster", "pandas", "scipy", "pyarrow", "numpy"}
