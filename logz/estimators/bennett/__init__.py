"""Bennett's estimate of log Z, from the tempering logs of other programs."""

from logz.estimators.bennett.result import filter_tempering_log

__all__ = ["filter_tempering_log"]
