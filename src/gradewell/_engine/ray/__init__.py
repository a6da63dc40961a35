"""A run spread over a Ray cluster. Only a run that asks for Ray imports this."""
