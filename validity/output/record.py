"""What result.json holds."""

import secrets
from datetime import UTC, datetime

GENERATOR = {"generator": "kscout"}
HELD = "held"  # the code of a held run's warning, and its status in the history


def new_id() -> str:
    """Return an id such as 20270104T030002Z-1f0c9a3e: the time in UTC, and a random ending."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
