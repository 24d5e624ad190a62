"""The tempering logs of other programs: their readers, and Bennett's estimate of log Z."""

from logz.tempering_logs.bennett.result import filter_tempering_log

__all__ = ["filter_tempering_log"]
