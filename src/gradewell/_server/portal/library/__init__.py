"""The pages of what runs are made from: datasets, evaluators, models and flows."""
