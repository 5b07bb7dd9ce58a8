"""Candidates for every count: sought and measured on a sample, and refined on all rows."""

from prefect_kscout.validity.fitting.stage import Fitted, counts_that_shape_the_fit, fit

__all__ = ["Fitted", "counts_that_shape_the_fit", "fit"]
