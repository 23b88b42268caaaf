"""Statistics that stand in for a domain's rows, and are saved with the model. No torch."""
