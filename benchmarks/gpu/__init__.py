"""A GPU's first ten minutes: its tests, the doctor, and timings against the CPU. docs/dev/gpu.md describes it."""
