# On several machines. The servers' addresses hold passwords, so they come from the environment.
storage:
  postgres:
    postgres_url: { env: TRACTLINE_POSTGRES_URL }

instance_class:
  module: tractline.pipelines.instance
  class: PooledInstance

run_launcher:
  module: tractline.pipelines.workers
  class: WorkerLauncher
  config:
    broker: { env: TRACTLINE_REDIS_URL }
    backend: null

# The runs that are on a worker or wait for one in Redis. Keep it above the workers' slots in all.
concurrency:
  runs:
    max_concurrent_runs: 200

run_queue:
  dequeue_interval_seconds: 1

# A run whose worker died starts again. One that failed on its data would only fail again.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

# So does one that no worker took in this time, as when Redis lost its queue.
run_monitoring:
  enabled: true
  start_timeout_seconds: 10800
