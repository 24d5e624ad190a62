"""Importance weights, threads and compilation: what every numerical part shares."""
