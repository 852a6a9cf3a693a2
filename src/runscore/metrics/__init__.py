"""Accumulators: the interface that all of them share, the metrics, and suites of them."""
