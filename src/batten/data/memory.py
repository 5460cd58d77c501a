"""How much memory a fit may count on."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from batten.errors import InputError

_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _number(text: str, label: str = "", default: float = math.inf) -> float:
    found = re.search(rf"^{label}\s*(\d+)", text, re.MULTILINE)
    return float(found[1]) if found else default


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """The folders of this process's control groups and of their visible ancestors, in version 1 or 2."""
    lines = re.findall(r"^\d+:(|.*?\bmemory\b.*?):(/.*)", _text(root / "proc/self/cgroup"), re.MULTILINE)
    own = {"cgroup" if controllers else "cgroup2": PurePosixPath(path) for controllers, path in lines}
    mounts = re.findall(
        r"^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2|cgroup(?= .*\bmemory\b)) ",
        _text(root / "proc/self/mountinfo"),
        re.MULTILINE,
    )
    usual = [("/", "/sys/fs/cgroup", "cgroup2"), ("/", "/sys/fs/cgroup/memory", "cgroup")]
    for top, point, version in mounts or usual:
        group, top = own.get(version, PurePosixPath()), _unescaped(top)
        inner = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
        yield from (root / _unescaped(point).lstrip("/") / part for part in (inner, *inner.parents))


def _room_in(folder: Path) -> float:
    """A group's limit less what its processes hold. Cached files do not count, since they give way."""
    stat = _text(folder / "memory.stat")
    limits = [_number(_text(folder / name)) for name in _LIMIT_FILES]
    limit = min(*limits, _number(stat, "hierarchical_memory_limit"))
    return max(limit - _number(stat, "(?:anon|total_rss)", 0.0), 0.0)


def system_room(root: Path = Path("/")) -> float:
    """The bytes that Linux has free for this process, by the files under `root`. Infinite without them."""
    free = _number(_text(root / "proc/meminfo"), "MemAvailable:") * 1024
    return min(free, *map(_room_in, _cgroup_folders(root)))


def available_bytes() -> float:
    """BATTEN_MEMORY_MB if it is set; else what the machine and its container allow."""
    setting = os.environ.get("BATTEN_MEMORY_MB")
    if setting:
        if not re.fullmatch(r"\d+(\.\d+)?", setting):
            raise InputError(f"BATTEN_MEMORY_MB must be a number of megabytes, not {setting!r}.")
        return float(setting) * 1e6
    limits = [system_room()]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


_NEGLIGIBLE = 1e5  # bytes: not worth reading the system's limits for


def require_memory(needed: float, who: str, rows: int) -> None:
    if needed > _NEGLIGIBLE and needed > (free := available_bytes()):
        raise InputError(
            f"{who} needs its rows in memory: about {needed / 1e6:,.0f} MB for {rows:,} rows, and "
            f"{free / 1e6:,.0f} MB are "
            "free. Use a sample of the rows, or a linear or polynomial fit, which streams the file."
        )
