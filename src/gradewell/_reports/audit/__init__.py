"""Testing a judge with no labels, on rows that are changed in ways whose right effect is known."""
