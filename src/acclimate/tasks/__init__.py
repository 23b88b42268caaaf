"""What differs between kinds of outcome: labels, loss and outputs."""
