# Dagster's settings. Each project's own start from these, with local.yaml or cluster.yaml of pipelines/execution.
telemetry:
  enabled: false

# Progress goes to the event log, so there is no need for processes that tail each run's output.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

python_logs:
  managed_python_loggers: [tractline]
  python_log_level: INFO

# In a project's copy, this is the number of cores.
concurrency:
  runs:
    max_concurrent_runs: 4

nux:
  enabled: false
