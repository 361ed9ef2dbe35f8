"""Imported by the fork server of `tractline run`, so that its worker processes share one import of the libraries."""

import importlib
import os
import signal

from tractline.processes import tune_garbage_collector

signal.signal(signal.SIGINT, signal.SIG_IGN)
tune_garbage_collector()
# Importing PyArrow would otherwise start an allocator thread, and the fork server must stay single-threaded.
os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
for _module in ("job_runner", "launcher"):
    importlib.import_module(f"tractline.pipelines.execution.{_module}")
for _module in ("assets.staging", "census.client", "cleaning.tracts", "methods.weights", "readers.tables"):
    importlib.import_module(f"tractline.{_module}")
