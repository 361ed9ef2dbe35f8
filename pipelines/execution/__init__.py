"""How runs are executed: the local process pool, the Celery deployment, and the adapter for non-public APIs."""
