"""What a run keeps in the store: a folder, or S3."""
