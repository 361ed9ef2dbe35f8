"""The project file: its schema, its validation, and the steps that it requests.

Nothing here imports Dagster or the scientific stack.
"""
