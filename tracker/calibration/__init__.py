"""Finding the camera: from points, from other tools' files, or from the traffic alone."""
