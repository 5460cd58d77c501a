"""Speed, memory and coverage, measured beside the peers. Run `python -m benchmarks`."""

import os

os.environ.setdefault("BATTEN_COMPILE", "wait")  # or a twin might be timed in place of its kernel
