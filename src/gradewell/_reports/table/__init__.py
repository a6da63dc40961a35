"""A run's scores as columns of numbers, so that 100,000 rows are sorted and counted at once."""
