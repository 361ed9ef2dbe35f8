"""Convert source rows and geometries to the `boundaries` and `tracts` tables and the variable records."""
