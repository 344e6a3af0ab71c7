"""Benchmarks, through the commands that users run. docs/performance.md gives the method."""
