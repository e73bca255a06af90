"""Subspace maths: learning, updating and reconstructing."""
