"""What the service keeps: records in SQLite, and files beside them."""
