"""Simulated jobs as each scheduler would log them: `log(runs)` gives the text in pieces."""
