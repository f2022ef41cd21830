"""The default method: several kinds of model, blended for each column."""
