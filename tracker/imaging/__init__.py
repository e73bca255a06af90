"""From frames to per-pixel evidence: steadying, the empty road, shadows."""
