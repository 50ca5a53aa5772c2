"""The regressor's own stages and its fitted state."""
