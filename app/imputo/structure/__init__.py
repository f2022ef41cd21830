"""The columns that say which rows belong together: groups and time."""
