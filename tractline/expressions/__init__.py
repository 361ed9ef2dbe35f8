"""The small language of variable definitions and formula terms. It is interpreted, never run as code."""
