"""The partition store: manifests, immutable Parquet files, locks and migrations."""
