"""Counts, movements, speeds and conflicts from tracks."""
