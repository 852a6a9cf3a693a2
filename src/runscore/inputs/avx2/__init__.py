"""Holds the AVX2 build of the loops over times, on x86-64."""
