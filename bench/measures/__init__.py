"""The measurements behind bench/run. docs/performance.md describes their methods."""
