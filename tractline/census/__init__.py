"""The American Community Survey: codes, geographies, special values, margins, and the client that fetches its data."""
