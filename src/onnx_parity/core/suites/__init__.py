"""Suite files: what to check, on what, and how strictly."""
