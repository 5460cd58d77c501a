"""Speed, memory and coverage, measured beside the peers. Run `python -m benchmarks`."""
