"""The steps of a run, free of any orchestrator: plan, build, run, judge."""
