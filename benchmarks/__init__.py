"""Side-by-side timings: `python -m benchmarks [SECTION]...`."""
