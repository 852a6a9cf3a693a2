"""Compiled building blocks that know nothing of metrics: memory, a hash index, threads."""
