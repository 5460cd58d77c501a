"""The memory limit is found in each layout of control groups, which is rebuilt here in a folder."""

import math

import pytest

from batten.data.memory import system_room

V2 = "30 23 0:26 {} {} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "40 36 0:36 {} {} rw,relatime - cgroup cgroup rw,{}\n"
TOP = "/sys/fs/cgroup"
UNLIMITED = 2**63 - 4096
LAYOUTS = {
    "a container with its own namespace": ("0::/", V2.format("/", TOP), {f"{TOP}/memory.max": 5000}),
    "a limit on an ancestor, as in Slurm": (
        "0::/jobs/7/step",
        V2.format("/", TOP),
        {
            f"{TOP}/jobs/7/step/memory.max": "max",
            f"{TOP}/jobs/7/memory.max": 5000,
            f"{TOP}/jobs/8/memory.max": 1,
        },
    ),
    "systemd's MemoryHigh": (
        "0::/a:b.service",
        V2.format("/", TOP),
        {f"{TOP}/a:b.service/memory.max": 9000, f"{TOP}/a:b.service/memory.high": 5000},
    ),
    "other processes in the group": (
        "0::/",
        V2.format("/", TOP),
        {f"{TOP}/memory.max": 8000, f"{TOP}/memory.stat": "anon_thp 7\nanon 3000\nfile 4000"},
    ),
    "an unusual mount": ("0::/a", V2.format("/", r"/my\040groups"), {"/my groups/a/memory.max": 5000}),
    "version 1 beside version 2": (
        "5:cpu:/other\n4:memory:/jobs/7\n0::/",
        V1.format("/", f"{TOP}/cpu", "cpu")
        + V1.format("/", f"{TOP}/memory", "memory")
        + V2.format("/", "/u"),
        {
            f"{TOP}/memory/memory.limit_in_bytes": UNLIMITED,
            f"{TOP}/memory/jobs/7/memory.limit_in_bytes": 5000,
        },
    ),
    "version 1, mounted from the container's own group": (
        "4:cpu,memory:/docker/abc/inner",
        V1.format("/docker/abc", f"{TOP}/cpu,memory", "cpu,memory"),
        {f"{TOP}/cpu,memory/inner/memory.limit_in_bytes": 5000},
    ),
    "version 1, with the limit on a hidden ancestor": (
        "4:memory:/pod/abc",
        V1.format("/pod/abc", f"{TOP}/memory", "memory"),
        {f"{TOP}/memory/memory.stat": "rss 1\nhierarchical_memory_limit 6000\ntotal_rss 1000"},
    ),
    "no table of mounts": ("", "", {f"{TOP}/memory/memory.limit_in_bytes": 5000}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_counts(tmp_path, layout):
    groups, mounts, files = LAYOUTS[layout]
    proc = {
        "/proc/self/cgroup": groups,
        "/proc/self/mountinfo": mounts,
        "/proc/meminfo": "MemAvailable:  9 kB",
    }
    for name, content in (proc | files).items():
        (tmp_path / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name[1:]).write_text(f"{content}\n")
    assert system_room(tmp_path) == 5000
    (tmp_path / "proc/meminfo").write_text("MemTotal: 1 kB\nMemAvailable:    2 kB\n")
    assert system_room(tmp_path) == 2048


def test_a_system_without_these_files_sets_no_limit(tmp_path):
    assert system_room(tmp_path) == math.inf
