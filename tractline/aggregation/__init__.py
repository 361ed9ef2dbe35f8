"""Allocation of estimates between geographies, the panel, and change between vintages."""
