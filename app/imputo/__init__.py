"""Imputo fills missing data and says how sure it is."""
