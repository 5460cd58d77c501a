"""The files of the keywords `table` and `plot`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from batten.api.fit import Fit
from batten.api.grouped import Grouped
from batten.data.files.output import write_rows
from batten.data.overwriting import require_replaceable
from batten.errors import InputError, listing
from batten.wording import option

_SUFFIXES = {"table": (".csv", ".tsv", ".parquet"), "plot": (".svg", ".pdf", ".png")}
_MOST_TOGETHER = 4


def _is_own_table(path: Path) -> bool:
    """Whether it has the columns of a table of estimates, and so may be replaced by another."""
    with path.open("rb") as stream:
        if path.suffix.lower() == ".parquet":
            import polars as pl

            head = ",".join(pl.read_parquet_schema(stream)).encode()
        else:
            head = stream.readline(10_000).replace(b"\t", b",")
    return b",rows,status" in head or head.startswith(b"target,term,estimate")


def check_outputs(options: Mapping[str, Any], inputs: Sequence[Path]) -> None:
    for keyword, suffixes in _SUFFIXES.items():
        if (given := options.get(keyword)) is None:
            continue
        require_replaceable(given, "table", inputs)
        if (path := Path(given)).suffix.lower() not in suffixes:
            raise InputError(
                f"{option(keyword)} takes a file that ends in one of {listing(suffixes)}, not {path.name!r}."
            )
        if any(
            options.get(other) and Path(options[other]).resolve() == path.resolve()
            for other in ("save", "report")
        ):
            raise InputError(f"{option(keyword)} names the file of another output. Give each its own.")
        if keyword == "table" and path.is_file() and path.stat().st_size and not _is_own_table(path):
            raise InputError(
                f"{path} exists and is not a table of estimates, so it will not be overwritten. Choose another name, "
                "or delete it first."
            )


def write_outputs(fitted: Fit | Grouped, options: Mapping[str, Any]) -> None:
    """A few groups of one curve share a panel."""
    if path := options.get("table"):
        kind: Any = "group" if isinstance(fitted, Grouped) else "term"
        frame: Any = fitted.to_frame(kind, library="polars")
        write_rows(iter([(frame, ".")]), Path(path), ",")
    if path := options.get("plot"):
        from batten.present.plots.paper import write_figure

        if isinstance(fitted, Grouped) and len(fitted.models) <= _MOST_TOGETHER:
            with suppress(InputError):
                return write_figure(fitted.plot(together=True), path)
        write_figure(fitted.plot(), path)
    return None
