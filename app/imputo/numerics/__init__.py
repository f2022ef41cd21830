"""Tensor building blocks that several methods share."""
