"""One module per kind of step, and the factory that turns each step into a Dagster asset.

Only `factory`, `metadata`, `highlights`, `column_lineage` and `publishing` import Dagster, and a step imports the
scientific stack inside its function, so that `tractline status` can load the plan quickly.
"""
