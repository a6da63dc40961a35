"""Reading rows, and finding an evaluator's inputs in them."""
