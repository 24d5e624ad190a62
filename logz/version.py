"""The version of the package, and of the files that it writes."""

__version__ = "2.0.0"

FORMAT_VERSION = 3
