"""Recompute published results with libpysal, spreg, mgwr and scikit-learn, and compare."""

#: The `reference` of a row that reports a modified file.
FILE_REFERENCE = "SHA-256"
#: The run tags that limit the job `verify` to one region or one vintage.
REGION_TAG, VINTAGE_TAG = "tractline/verify_region", "tractline/verify_vintage"
