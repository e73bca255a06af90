"""The simplex, the filter, the smoother and the shape fit."""
