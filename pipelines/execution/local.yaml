# On one machine: Dagster's own history, with connections and processes reused.
event_log_storage:
  module: tractline.pipelines.execution.dagster_adapter
  class: PooledEventLogStorage

run_launcher:
  module: tractline.pipelines.execution.launcher
  class: PooledRunLauncher

run_queue:
  dequeue_interval_seconds: 1
