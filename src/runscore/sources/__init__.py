"""Scores files, data frames and clusters."""
