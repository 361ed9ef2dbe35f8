"""Exports for readers: the labeled workbook, and regression tables."""
