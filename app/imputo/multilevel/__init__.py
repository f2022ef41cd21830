"""Draws for tables whose rows belong together, in groups or along time."""
