"""Read the genotypes in a VCF file, through cyvcf2: as haplotypes, or as counts of alleles."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing
from logz.io.data.cells import Cells, Columns
from logz.io.data.options import Options
from logz.io.parsing.stored import blame_file
from logz.rows.columns import Names
from logz.rows.memory import MAX_WIDTH, check_size, first_cell

_COUNTS = ("0", "1", "2")
_NO_COPY = -2  # cyvcf2 pads the call of a haploid sample with this; a missing allele is -1


def is_vcf(lines: list[str]) -> bool:
    """Say whether the first lines of a file are those of VCF."""
    return next(filter(str.strip, lines), "").startswith("##fileformat=VCF")


def read_vcf(
    blocks: Iterable[list[str]], name: str, options: Options, wanted: Names | None
) -> Cells:
    """Return a row for each haplotype if the calls are phased, and else for each sample."""
    samples, sites, alleles, phasing = _calls(blocks, name)
    columns = Columns(name, len(sites), sites)
    columns.keep(wanted)
    alleles = alleles[:, :, columns.kept]
    alphabet = None
    if (options.genotypes or _genotypes(phasing, name, options)) == "haplotypes":
        if "unphased" in phasing:
            raise InputError(
                f"{name} has an unphased call, of {phasing['unphased']}, so it gives no "
                "haplotypes. Phase it first."
            )
        has_copy = (alleles != _NO_COPY).any(axis=2)
        ids = [f"{samples[sample]}_{copy + 1}" for sample, copy in np.argwhere(has_copy)]
        values = alleles[has_copy]
    else:
        _refuse_more_alleles(alleles, columns, "counts cannot tell apart")
        ids = samples
        values = np.where((alleles == -1).any(axis=1), -1, (alleles > 0).sum(axis=1, dtype=np.int8))
        if options.visible in (None, "potts"):
            alphabet = (_COUNTS,) * values.shape[1]
        elif options.visible != "gaussian":
            raise InputError(f"{name} gives counts of 0, 1 and 2, which need Potts units.")
    if alphabet is None and options.visible != "potts":
        _refuse_more_alleles(alleles, columns, "only Potts units can hold")
    missing = values < 0 if options.partial else None
    names = pd.DataFrame({"id": ids})
    cells = Cells(columns, values.clip(0).view(np.uint8), "VCF", None, alphabet, names, missing)
    if not options.partial and (cell := first_cell(values, lambda block: block < 0)):
        raise InputError(
            f"{name} has no call for {cells.place(*cell)}. Impute it, or remove the site."
        )
    return cells


def _genotypes(phasing: dict[str, str], name: str, options: Options) -> str:
    """Choose the kind of rows, by the model if there is one and else by the calls."""
    if options.model_alphabet or options.visible == "gaussian":
        return "counts"
    if options.visible in ("binary", "spin") or not phasing:
        return "haplotypes"
    if "phased" in phasing and "unphased" in phasing:
        raise InputError(
            f"{name} has phased calls, such as that of {phasing['phased']}, and unphased ones, "
            f"such as that of {phasing['unphased']}. Phase them all, or to count each sample's "
            f"alleles, pass {passing('genotypes', 'counts', 'counts')}."
        )
    return "haplotypes" if "phased" in phasing else "counts"


def _calls(
    blocks: Iterable[list[str]], name: str
) -> tuple[list[str], list[str], np.ndarray, dict[str, str]]:
    """Return the samples, the sites, and the alleles as (sample, copy, site).

    Last comes the place of the first call that is "phased", "unphased", or "slashed": written as
    unphased, but with equal alleles, so that it needs no phase.
    """
    try:
        import cyvcf2
    except ImportError:
        raise InputError(
            f"{name} is VCF, which needs cyvcf2: pip install 'logz-tracker[vcf]'."
        ) from None
    cyvcf2.cyvcf2.set_htslib_log_level(0)  # it prints a line for each contig that is not declared
    sites: list[str] = []
    alleles: list[np.ndarray] = []
    phasing: dict[str, str] = {}
    with TemporaryDirectory() as folder:
        # htslib takes a path, which it may also read as a URL, and only plain UTF-8.
        with (path := Path(folder, "calls.vcf")).open("w", encoding="utf-8") as file:
            for lines in blocks:
                file.writelines(line.rstrip() + "\n" for line in lines if line.strip())
        with blame_file(name), closing(cyvcf2.VCF(str(path))) as reader:
            samples = reader.samples
            for variant in reader if samples else ():
                sites.append(f"{variant.CHROM}:{variant.POS}:{variant.REF}:{'/'.join(variant.ALT)}")
                alleles.append(_alleles(variant, samples, f"{name}, at {sites[-1]},", phasing))
                check_size(2 * len(samples) * len(sites), name)
                if len(sites) > MAX_WIDTH:
                    raise InputError(f"{name} is over the limit of {MAX_WIDTH:,} sites.")
    if not sites:
        raise InputError(f"{name} has no genotypes: it needs samples, and sites.")
    return samples, sites, np.stack(alleles, axis=2), phasing


def _alleles(variant: Any, samples: list[str], name: str, phasing: dict[str, str]) -> np.ndarray:
    """Return the two alleles of each sample at one site, and add what they show to `phasing`."""
    if "GT" not in variant.FORMAT:
        raise InputError(f"{name} has no GT field.")
    calls = variant.genotype.array()
    if calls.shape[1] > 3 or calls.max() > np.iinfo(np.int8).max:
        raise InputError(f"{name} has more than two copies in a call, or over 127 alleles.")
    alleles = np.full((len(samples), 2), _NO_COPY, np.int8)
    alleles[:, : calls.shape[1] - 1] = calls[:, :-1]
    is_pair, is_phased = (alleles >= 0).all(axis=1), calls[:, -1] == 1
    differ = alleles[:, 0] != alleles[:, 1]
    kinds = {"phased": is_phased, "unphased": ~is_phased & differ, "slashed": ~is_phased & ~differ}
    for kind, found in kinds.items():
        if kind not in phasing and (found & is_pair).any():
            sample = samples[(found & is_pair).argmax()]
            phasing[kind] = f"{sample} at {variant.CHROM}:{variant.POS}"
    return alleles


def _refuse_more_alleles(alleles: np.ndarray, columns: Columns, which: str) -> None:
    if (has_more := alleles.max(axis=(0, 1)) > 1).any():
        site = columns.heading(columns.kept[has_more.argmax()])
        raise InputError(
            f"{columns.name} has more than two alleles at {site}, which {which}. Split such "
            "sites, as with `bcftools norm -m-`."
        )
