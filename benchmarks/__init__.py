"""Speed, as ratios within one run. `make bench` runs all of it; docs/performance.md has the figures."""
