"""What every other package builds on: the comparator, results, suites and graph helpers."""
