"""The search for groups and time, by what they tell of the other columns."""
