"""The functions that users call, and what the other doors share with them."""
