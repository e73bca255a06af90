format: 1
class: car
share: 0.05
bodies:
  double cab: {length: 5.3, width: 1.9, height: 1.8, waist: 1.2, boot: 1.4, rear_slope: 0.2, bonnet: 1.0, front_slope: 0.65, roof_inset: 0.22}
  single cab: {length: 5.2, width: 1.95, height: 1.8, waist: 1.18, boot: 1.95, rear_slope: 0.15, bonnet: 1.05, front_slope: 0.6, roof_inset: 0.22}
  full size: {length: 5.85, width: 2.03, height: 1.94, waist: 1.3, boot: 1.7, rear_slope: 0.2, bonnet: 1.15, front_slope: 0.65, roof_inset: 0.2}
