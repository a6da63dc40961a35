"""Finding the way round a run: what it comes to, its slices, and the rows to look at."""
