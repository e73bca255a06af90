"""Scenes, settings and results on disk."""
