"""Load examples from the files that people have."""

from logz.io.data.load import load_data, load_splits

__all__ = ["load_data", "load_splits"]
