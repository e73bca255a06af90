"""The pages: the scene editor and the viewer."""
