"""Where a run fails, or where it got worse, and why."""
