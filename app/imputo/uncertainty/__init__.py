"""Certainty, intervals and draws, for every method."""
