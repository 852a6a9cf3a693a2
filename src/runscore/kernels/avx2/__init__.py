"""Holds the AVX2 build of the hottest loops, on x86-64."""
