# The eigenspace's settings with appearance alone, where the outline cannot make up for them.
title: What the eigenspace earns by itself

# No setting was tuned on seeds from 2000 up.
seeds: [2000, 2001]
clips:
  - simulate: [roundabout, far, occlusion, junction]
    duration_s: 14

common: {evaluator: appearance}
variants:
  default:
  no updating: {tracking.appearance.updating: false}
  eigenspace:
    sweep: {tracking.appearance.dimensions: [5, 32]}
