"""From the results of the shards to the report and its verdict."""
