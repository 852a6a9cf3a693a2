"""Turns what users pass (numbers, times, keys) into flat arrays, or says why it cannot."""

from runscore.support.builds import prefer_widest

prefer_widest(__path__)
