import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import HEADER, agree, in_a_process, under, verdict, within

__all__ = ["HEADER", "rows"]

FIT = """
import contextlib, io, json, sys, time
start = time.perf_counter()
from batten.cli import app
with contextlib.redirect_stdout(io.StringIO()) as out:
    app(["fit", sys.argv[1], "--target", "y", "--model", sys.argv[2], "--json"], standalone_mode=False)
found = json.loads(out.getvalue())
print(time.perf_counter() - start, found["degree"], found["coefficients"]["x1"])
"""
READ = """
import sys, time
start = time.perf_counter()
import polars
rows = polars.read_parquet(sys.argv[1]).height
print(time.perf_counter() - start)
"""


def write(path, n):
    rng, names = np.random.default_rng(0), [*(f"x{j}" for j in range(10)), "y"]
    with pq.ParquetWriter(path, pa.schema([(name, pa.float64()) for name in names])) as writer:
        for start in range(0, n, 1_000_000):
            X = rng.uniform(-1, 1, (10, min(n - start, 1_000_000)))
            writer.write_table(
                pa.table([*X, X[0] ** 2 + 3 * X[1] + X[2] * X[3] + rng.standard_normal(X.shape[1])], names)
            )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.parquet"), Path(folder, "small.parquet")
        write(large, 25_000_000)
        write(small, 2_500_000)
        _, (tenth, *_, tenth_peak), (whole, degree, slope, peak) = (
            in_a_process(FIT, path, "polynomial") for path in (small, small, large)
        )
        assert degree == 2
        work = f"Automatic polynomial, {large.stat().st_size / 1e9:.1f} GB of Parquet (25e6 × 10)"
        yield within(work, whole, "a tenth of the rows", tenth, 11)
        yield under(f"{work}, peak resident", peak, 1000, "MB")
        yield [
            "The same peak",
            f"{peak:.0f} MB",
            "a tenth of the rows",
            f"{tenth_peak:.0f} MB",
            f"{peak / tenth_peak:.2f}×",
            verdict("≤ 1.2×", peak <= 1.2 * tenth_peak),
        ]
        linear, reading = zip(
            *((in_a_process(FIT, large, "linear"), in_a_process(READ, large)) for _ in range(3)), strict=True
        )
        agree([slope, linear[0][2]], 3.0, 1e-3)
        yield within(
            "Linear fit of that file, with its error",
            min(linear)[0],
            "`polars.read_parquet`",
            min(reading)[0],
            2,
        )
