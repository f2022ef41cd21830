"""Files to tables and back, and what the cells of a table mean."""
