"""The compiled loops: all the numerics, and the passes over a batch."""

from runscore.support.builds import prefer_widest

prefer_widest(__path__)
