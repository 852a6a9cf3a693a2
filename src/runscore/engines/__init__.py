"""Computes the statistics of a plan where the rows live: in Spark, or in a database."""
