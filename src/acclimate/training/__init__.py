"""The one training loop, with its recipes, sampling and checkpoints."""
