# The least that `track` needs: a camera 10 m up, tilted 20° down, over the origin and looking along y.
camera:
  image_size: [1280, 720]
  camera_matrix: [[1000, 0, 639.5], [0, 1000, 359.5], [0, 0, 1]]
  rvec: [1.919862, 0, 0]
  tvec: [0, 9.396926, 3.420201]
