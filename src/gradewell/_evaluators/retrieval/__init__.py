"""The evaluators of a search: by ids, by relevance labels, and by a judge."""
