"""Pages for people who do not program, on the API's own operations."""
