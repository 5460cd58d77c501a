"""How much memory a fit may count on."""

import os
import re
from pathlib import Path

from batten.errors import InputError

_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _number_in(path: str, pattern: str) -> float:
    try:
        found = re.search(pattern, Path(path).read_text())
    except OSError:
        found = None
    return float(found[1]) if found else float("inf")


def available_bytes() -> float:
    """BATTEN_MEMORY_MB if it is set; else what the machine and its container allow."""
    setting = os.environ.get("BATTEN_MEMORY_MB")
    if setting:
        if not re.fullmatch(r"\d+(\.\d+)?", setting):
            raise InputError(f"BATTEN_MEMORY_MB must be a number of megabytes, not {setting!r}.")
        return float(setting) * 1e6
    limits = [
        _number_in("/proc/meminfo", r"MemAvailable:\s*(\d+)") * 1024,
        *(_number_in(path, r"(\d+)") for path in _LIMITS),
    ]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def require_memory(needed: float, who: str, rows: int) -> None:
    free = available_bytes()
    if needed > free:
        raise InputError(
            f"{who} needs its rows in memory: about {needed / 1e6:,.0f} MB for {rows:,} rows, and "
            f"{free / 1e6:,.0f} MB are "
            "free. Use a sample of the rows, or a linear or polynomial fit, which streams the file."
        )
