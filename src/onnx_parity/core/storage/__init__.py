"""The store, a folder or S3: the record of every run."""
