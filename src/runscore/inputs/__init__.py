"""Turns what users pass (numbers, times, keys) into flat arrays, or says why it cannot."""
