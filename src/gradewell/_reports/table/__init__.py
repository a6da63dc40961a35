"""A stored run's scores as arrays, and the numbers for any choice of its rows."""
