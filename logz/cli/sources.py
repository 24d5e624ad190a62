"""Which files a run was trained on, so that later commands can find them again."""

import json
import warnings
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logz.cli import options
from logz.diagnostics import InputError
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
    from logz.io.store.folder import folder_of

    if rows is not None or not (folder := folder_of(resolved(args.model))):
        return rows
    return _noted(folder, wanted, valid=None, test=None).get("train")


def _noted(folder: Path, wanted: "Visible", **changed: Any) -> dict[str, Any]:
    """Return the splits of the files that a run's folder names, if it names any."""
    if not (folder / _NAME).is_file():
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):  # the training has given them
            unset = dict.fromkeys(options.READER_OPTIONS)
            noted = unset | json.loads((folder / _NAME).read_bytes()) | changed
            for path in filter(None, map(noted.get, _FILES)):
                if Path(path).is_fifo() or Path(path).is_char_device():  # reading it would wait
                    raise InputError(f"{path} is not a file.")
            splits = options.read_splits(Namespace(**noted), wanted)
            wanted.rows(splits["train"], noted["data"])  # the file may have changed since
            return splits
    except (ValueError, TypeError, AttributeError, KeyError, OSError) as error:
        warnings.warn(f"The run's data cannot be read, so give --data. {error}", stacklevel=3)
        return {}
