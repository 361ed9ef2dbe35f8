"""Dagster's own instance under a custom class name, so that Tractline does not configure its pooled one."""

import dagster as dg

from tractline.pipelines.execution.dagster_adapter import PooledInstance


class UnpooledInstance(dg.DagsterInstance):
    config_defaults = staticmethod(PooledInstance.config_defaults)
    config_schema = staticmethod(PooledInstance.config_schema)
