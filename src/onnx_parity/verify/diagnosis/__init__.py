"""For a failure: which step, which node, whose fault, the smallest input, and a reproduction."""
