"""The camera, vehicle shapes and what hides what."""
