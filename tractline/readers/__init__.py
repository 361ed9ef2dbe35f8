"""Readers for the user's tables and boundaries."""
