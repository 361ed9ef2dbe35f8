"""What `tractline ui --definitions` loads: the definitions in the user's file, with restricted partitions."""

import importlib.util
import os
import sys
from pathlib import Path

import dagster as dg

from tractline.errors import TractlineError
from tractline.pipelines.names import DEFINITIONS_FILE_SETTING
from tractline.pipelines.scoping import restrict_partitions


@dg.definitions
def defs() -> dg.Definitions:
    path = Path(os.environ[DEFINITIONS_FILE_SETTING])
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not (spec and spec.loader):
        raise TractlineError(f"--definitions: {path} must be a Python file.")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)  # Pickling needs the module of the user's classes.
    spec.loader.exec_module(module)
    # As in Dagster, a function that is decorated with dagster.definitions takes precedence.
    values = vars(module).values()
    found = [value() for value in values if type(value) is type(defs)]
    found = found or [value for value in values if isinstance(value, dg.Definitions)]
    if len(found) != 1:
        raise TractlineError(
            f"--definitions: {path} must have one dagster.Definitions at its top level, not {len(found)}."
        )
    return restrict_partitions(found[0])
