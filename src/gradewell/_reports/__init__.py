"""Reading a run: its figures and rows, what they come to, and the files that show them."""
