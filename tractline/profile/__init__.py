"""Profiles of one place: its name, its project file, its downloads and its headline figures."""
