"""The findings that open each page.

A finding is a frozen record: its class is the claim, its fields are the numbers, and `sources` names the warehouse
rows that support it. Each module has the functions that derive one topic's records from the tables. A sentence is
rendered from a record alone, so it can state nothing that the record does not hold.
"""
