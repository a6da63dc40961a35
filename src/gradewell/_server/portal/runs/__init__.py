"""The pages that show, compare and review runs."""
