format: 1
class: car
share: 0.15
bodies:
  suv: {length: 4.85, width: 1.95, height: 1.78, waist: 1.15, boot: 0.03, rear_slope: 0.35, bonnet: 0.9, front_slope: 0.7, roof_inset: 0.22}
  off-roader: {length: 4.7, width: 1.97, height: 1.97, waist: 1.27, boot: 0.02, rear_slope: 0.1, bonnet: 0.85, front_slope: 0.45, roof_inset: 0.18}
  minivan: {length: 4.9, width: 1.9, height: 1.78, waist: 1.1, boot: 0.02, rear_slope: 0.25, bonnet: 0.55, front_slope: 1.0, roof_inset: 0.22}
  car-derived van: {length: 4.4, width: 1.83, height: 1.83, waist: 1.1, boot: 0.02, rear_slope: 0.12, bonnet: 0.6, front_slope: 0.75, roof_inset: 0.2}
