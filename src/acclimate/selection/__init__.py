"""Which candidates to try and which to keep, as pure functions of recorded evidence. No torch."""
