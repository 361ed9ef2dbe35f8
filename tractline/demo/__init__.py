"""The offline demo project."""
