"""Small models that run in this process, from the `local` extra."""
