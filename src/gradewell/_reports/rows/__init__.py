"""Finding a run's rows, and what is shown of each."""
