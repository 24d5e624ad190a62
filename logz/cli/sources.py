"""Which files a run was trained on, so that later commands can find them again."""

import json
import warnings
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logz.cli import options
from logz.io.disk import write_file
from logz.io.paths import resolved

if TYPE_CHECKING:
    from logz.models.visible import Visible

_NAME, _FILES = "data.json", ("data", "valid", "test")


def remember(args: Namespace) -> None:
    """Note the data's paths and reading options in the run's folder."""
    found = options.picked(args, *_FILES, "split", *options.READER_OPTIONS)
    found |= {name: str(resolved(found[name])) for name in _FILES if found[name]}
    write_file(resolved(args.out) / _NAME, json.dumps(found, indent=1).encode())


def rows_of(args: Namespace, folder: Path, wanted: "Visible") -> tuple[Any, Any]:
    """Return the training and held-out rows that the flags name, or else those of the run."""
    splits = options.read_splits(args, wanted) or _noted(folder, wanted)
    return splits.get("train"), splits.get("valid", splits.get("test"))


def guide(args: Namespace, rows: Any, wanted: "Visible") -> Any:
    """Return the rows that show the samplers where to look: these, or else those of the run."""
    return _noted(resolved(args.model), wanted).get("train") if rows is None else rows


def _noted(folder: Path, wanted: "Visible") -> dict[str, Any]:
    """Return the splits of the files that a run's folder names, if it names any."""
    if not (folder / _NAME).is_file():
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):  # the training has given them
            unset = dict.fromkeys(options.READER_OPTIONS)
            noted = Namespace(**unset | json.loads((folder / _NAME).read_bytes()))
            return options.read_splits(noted, wanted)
    except (ValueError, TypeError, AttributeError, OSError) as error:
        warnings.warn(f"The run's data cannot be read, so give --data. {error}", stacklevel=3)
        return {}
