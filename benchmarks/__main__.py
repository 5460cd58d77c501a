"""Run the benchmarks, each suite in a process of its own, and print or write their tables."""

import argparse
import platform
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

ROOT = Path(__file__).parent.parent
SPEED = "../benchmarks/README"
ACCURACY = "../benchmarks/accuracy"
PAGES = {
    "waits": "performance",
    "parts": "performance",
    "tenfold": SPEED,
    "earlier": SPEED,
    "default": SPEED,
    "awkward": SPEED,
    "least_squares": SPEED,
    "ladder": SPEED,
    "local": SPEED,
    "solvers": SPEED,
    "startup": SPEED,
    "scale": SPEED,
    "digits": ACCURACY,
    "bands": ACCURACY,
    "honesty": ACCURACY,
    "dependence": ACCURACY,
    "losses": SPEED,
    "loss_coverage": ACCURACY,
    "intervals": ACCURACY,
    "smooth": SPEED,
    "splines": ACCURACY,
    "laws": ACCURACY,
    "find_laws": ACCURACY,
    "suite": ACCURACY,
    "untidy": ACCURACY,
    "breadth": ACCURACY,
    "search": ACCURACY,
    "equations": ACCURACY,
    "curves": SPEED,
    "recovery": ACCURACY,
    "plates": SPEED,
    "laboratory": ACCURACY,
    "marginal": ACCURACY,
}


def machine():
    import numpy  # noqa: F401  (loads the BLAS that is described)

    from batten.threads import thread_count

    cpu = (
        re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        if sys.platform == "linux"
        else None
    )
    blas = next(item for item in threadpool_info() if item["user_api"] == "blas")
    packages = ["numpy", "scipy", "numba", "scikit-learn", "polars", "statsmodels", "fastlowess", "fastloess"]
    return (
        f"{cpu[1] if cpu else platform.processor()}, {thread_count()} threads, {platform.system()} "
        f"{platform.machine()}. "
        f"Python {platform.python_version()}, {blas['internal_api']} {blas['version']} "
        f"({blas.get('architecture')} kernels),\n"
        + ", ".join(f"{name} {version(name)}" for name in packages)
        + "."
    )


def write(page, section, text):
    path = ROOT / "docs" / f"{page}.md"
    whole, opening = path.read_text(), f"<!-- {section} -->\n"
    if opening not in whole:
        whole += f"\n## `{section}`\n\n{opening}<!-- end -->\n"
    before, _, rest = whole.partition(opening)
    path.write_text(f"{before}{opening}{text}\n{rest[rest.index('<!-- end -->') :]}")


def line(cells):
    return f"| {' | '.join(cells)} |"


def run(suite, writing):
    module = import_module(f"benchmarks.{suite}")
    table = [module.HEADER, ["---"] * len(module.HEADER)]
    print(*map(line, table), sep="\n")
    for cells in module.rows():
        table.append(cells)
        print(line(cells), flush=True)
    if writing and len(table) > 2:
        kept = slice(-1 if module.HEADER[-1].startswith("Target") else None)  # the manual gives figures alone
        write(PAGES[suite], suite, "\n".join(line(cells[kept]) for cells in table))
        write("performance", "machine", machine())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(PAGES)}; all by default")
    parser.add_argument("--write", action="store_true", help="put the tables into their pages")
    options = parser.parse_args()
    if len(options.suites) == 1:
        run(options.suites[0], options.write)
    else:
        for name in options.suites or PAGES:
            subprocess.run(
                [sys.executable, "-m", "benchmarks", name, *["--write"] * options.write], check=True
            )
