"""What the evaluators that ask a model have in common. Their rubrics are in ../rubrics."""
