"""Results on the terminal. Rich is slow to import, so commands import these when they run."""
