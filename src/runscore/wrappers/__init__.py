"""Accumulators around another: outputs, intervals, windows and groups."""
