"""What a rule says about its choice."""

from dataclasses import dataclass, field
from typing import Literal

from prefect_kscout.validity.core.notices import Notice

Clarity = Literal["clear", "moderate", "weak"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Verdict:
    """The defaults are those of a plain answer of 1."""

    explanation: str
    clarity: Clarity = "clear"
    runner_up: int | None = None
    margin: float = 0.0  # the lead over the runner-up, on the rule's own scale
    # The counts that the data supports, coarse to fine, the answer among them.
    levels: list[int] = field(default_factory=lambda: [1])
    natural: bool = False  # whether the clusters are groups in the data, and not cuts through them
    warnings: list[Notice] = field(default_factory=list)
    previous: Literal["kept", "replaced"] | None = None  # what became of a job's last clusters
