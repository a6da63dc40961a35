"""Planning a run and executing it."""
