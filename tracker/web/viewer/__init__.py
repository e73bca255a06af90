"""The viewer: one page for a run in progress and for a stored result."""
