"""A module per command. Each defines a function of its own name and imports its work when called."""
