"""Which cases a run has, and how they are split into shards."""
