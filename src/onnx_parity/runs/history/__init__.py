"""What earlier runs of a suite found, and what has changed since."""
