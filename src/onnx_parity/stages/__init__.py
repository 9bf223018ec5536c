"""The links of the chain, each compared with the one before it. Runs in workers."""
