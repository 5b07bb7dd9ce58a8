"""The names in an output folder, and how we recognise our own files."""

import re

RESULT, LABELS, MODEL, REPORT = "result.json", "labels", "model.npz", "report.html"
ENTRIES = (RESULT, LABELS, MODEL, REPORT)

PREFIX = "_kscout-"  # Parquet readers skip names that start with an underscore
HISTORY = f"{PREFIX}history"
PART_SUFFIX = ".kscout.parquet"
ROWS_SUFFIX = ".kscout.arrow"  # a query's rows, kept while a run lasts
MARK = b"kscout"  # a key in the schema metadata of every Parquet file that we write

# Each stands within the first bytes of the file.
SIGNATURES = {
    RESULT: b'"generator": "kscout"',
    MODEL: b'"generator": "kscout"',
    REPORT: b'<meta name="generator" content="kscout">',
}
SIGNATURE_BYTES = 512

RUN_ID = re.compile(r"(?P<time>\d{8}T\d{6}Z)-[0-9a-f]{8}")
STAGE = re.compile(rf"{PREFIX}(?P<kind>run|labels|rows)-(?P<id>{RUN_ID.pattern})")


def is_output(path: str) -> bool:
    """Whether a file's path, with forward slashes, says that it is ours and so not input."""
    *folders, name = path.split("/")
    return (
        name in SIGNATURES
        or name.endswith(PART_SUFFIX)
        or any(part.startswith(PREFIX) for part in (*folders, name))
    )


def is_part(name: str) -> bool:
    """Whether a file in `labels/` is one that a run wrote."""
    return name.startswith("part-") and name.endswith(PART_SUFFIX)
