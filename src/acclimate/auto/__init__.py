"""The rule behind `auto`, for models of your own."""
