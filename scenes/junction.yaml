# The simulator's crossroads at 960x540, with a caption and an area to ignore added as examples.
format: 1
camera:
  image_size: [960, 540]
  camera_matrix: [[739.135183, 0.0, 479.5], [0.0, 739.135183, 269.5], [0.0, 0.0, 1.0]]
  dist_coeffs: [0.0, 0.0, 0.0, 0.0, 0.0]
  rvec: [1.91892, 0.509597, -0.338152]
  tvec: [1.364382, -0.144591, 44.092148]
  scale_sd: 0.0
occluders:
- name: caption
  polygon: [[0.0, 0.0], [260.0, 0.0], [260.0, 24.0], [0.0, 24.0]]
lines:
- name: east
  pixels: [[647.7, 378.2], [729.8, 259.3]]
- name: north
  pixels: [[688.2, 232.5], [481.1, 197.2]]
- name: west
  pixels: [[417.8, 202.4], [262.8, 275.3]]
- name: south
  pixels: [[263.1, 311.6], [541.1, 394.4]]
arms:
- name: east
  pixels: [[647.7, 378.2], [729.8, 259.3]]
- name: north
  pixels: [[688.2, 232.5], [481.1, 197.2]]
- name: west
  pixels: [[417.8, 202.4], [262.8, 275.3]]
- name: south
  pixels: [[263.1, 311.6], [541.1, 394.4]]
ignore:
- name: far distance
  polygon: [[260.0, 0.0], [959.0, 0.0], [959.0, 40.0], [260.0, 40.0]]
north_deg: 90.0
