"""Self-contained HTML reports, built from a published warehouse.

Python computes the data of each figure, and the browser draws it with the copy of plotly.js in the plotly package.
A figure therefore adds little more than its data to the file size.
"""
