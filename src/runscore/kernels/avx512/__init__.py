"""Holds the AVX-512 build of the hottest loops, on x86-64."""
