"""The Azure SDK's keys for a metric, such as `fluency_result`: spelling them, and reading them.

They exist only at the edges: what an evaluator returns when it is called alone, what a user's
evaluator returns, and a result's `rows` and `metrics`. An import contract keeps the rest typed.
"""
