"""How far to trust a model. Arrays in, typed results out, and no torch."""
