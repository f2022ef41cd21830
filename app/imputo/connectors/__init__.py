"""Moves a table between where it lives, in a database or a folder, and the one file that Imputo fills.

The commands and the client use this. The service never does, so it reads no path and no URL.
"""
