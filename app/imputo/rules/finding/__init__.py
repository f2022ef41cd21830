"""Finds the rules that a training table obeys, where chance cannot explain them."""
