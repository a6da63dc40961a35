"""The user's own functions and classes: finding them, calling them, and seeing them change."""
