"""Evaluation against truth, and experiments that run many variants on many videos."""
