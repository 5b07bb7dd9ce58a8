"""The default rule: which of the candidates, if any, describes the data."""

from prefect_kscout.validity.rule.searching import Search, clarity, search

__all__ = ["Search", "clarity", "search"]
