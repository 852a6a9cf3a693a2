"""Holds the AVX-512 build of the loops over times, on x86-64."""
