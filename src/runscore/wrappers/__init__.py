"""Accumulators around another: outputs, windows, timelines and groups."""
