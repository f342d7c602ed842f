"""Speed, as ratios within one run. `make bench-all` runs all of it; docs/performance.md has the figures."""
