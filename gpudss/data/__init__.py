"""Counts, sites and results, as plain data."""
