"""Filters and tests: functions of the run, the value and the written arguments, found by name."""
