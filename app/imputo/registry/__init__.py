"""What the service keeps: records in SQLite or PostgreSQL, and files in a folder or in S3."""
