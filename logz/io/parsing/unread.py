"""Name the formats that logz does not read, each with a way to convert it."""

import re

from logz.diagnostics import InputError
from logz.io.parsing.stored import NO_PICKLES

# json_normalize flattens nested dicts, such as a checkpoint's. safetensors needs dense copies.
_PYTORCH = (
    f"a PyTorch file, which is a pickle. {NO_PICKLES} If you trust it, convert it with "
    "safetensors.torch.save_file({name: value.contiguous().clone() for name, value in "
    "pandas.json_normalize({'torch': torch.load(path)}).iloc[0].items() "
    "if torch.is_tensor(value)}, new_path)."
)
_WORKBOOK = "a spreadsheet workbook. Save its sheet as CSV."


def _table(kind: str, reader: str) -> str:
    return f"{kind} file. Convert it with pandas.{reader}(path).to_csv(new_path, index=False)."


_FORMATS = [
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46", _PYTORCH),
    (rb"\x80[\x02-\x05]", f"a pickle. {NO_PICKLES} Save plain arrays with numpy.savez."),
    (rb"PAR1[\x00-\x08\x15]", _table("a Parquet", "read_parquet")),
    (rb"ARROW1\0|FEA1\0", _table("an Arrow or Feather", "read_feather")),
    (rb"<stata_dta>", _table("a Stata", "read_stata")),
    (rb"\$FL[23]@", "an SPSS file. Export it as CSV."),
    (rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]", "an R data file. Save it with write.csv."),
    (rb"BCF\x02", "a BCF file. Convert it with `bcftools view -Oz`."),
    (rb"SQLite format 3\0", "an SQLite database. Export the table as CSV."),
    (rb"\xd0\xcf\x11\xe0", _WORKBOOK),
    (rb"BZh\d1AY", "compressed with bzip2. Unpack it first; only gzip and zip are read."),
    (rb"\xfd7zXZ", "compressed with xz. Unpack it first; only gzip and zip are read."),
    (
        rb"\x28\xb5\x2f\xfd",
        "compressed with Zstandard. Unpack it first; only gzip and zip are read.",
    ),
    (rb".{257}ustar[\0 ]", "a tar archive. Unpack it, and give one of its files."),
    (rb"\x89PNG|\xff\xd8\xff", "a picture, not text or an array. Save its pixels with numpy.save."),
]


def refuse_format(head: bytes, name: str) -> None:
    """Raise if a file that starts with these bytes is in a known format that is not read."""
    for magic, reason in _FORMATS:
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{name} is {reason}")


def refuse_archive(members: list[str], name: str) -> None:
    """Raise unless a zip archive with these members is an npz file."""
    if any(member.endswith("data.pkl") for member in members):
        raise InputError(f"{name} is {_PYTORCH}")
    if {"[Content_Types].xml", "content.xml"} & set(members):
        raise InputError(f"{name} is {_WORKBOOK}")
    if not any(member.endswith(".npy") for member in members):
        raise InputError(
            f"{name} is a zip archive with no NumPy arrays. Unpack it, and give one of its files."
        )
