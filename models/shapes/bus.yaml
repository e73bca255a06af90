format: 1
class: bus
share: 0.04
bodies:
  midibus: {length: 10.4, width: 2.45, height: 3.0, waist: 1.5, boot: 0.02, rear_slope: 0.08, bonnet: 0.02, front_slope: 0.2, roof_inset: 0.08}
  city bus: {length: 12.0, width: 2.55, height: 3.15, waist: 1.5, boot: 0.02, rear_slope: 0.08, bonnet: 0.02, front_slope: 0.2, roof_inset: 0.08}
  coach: {length: 12.6, width: 2.55, height: 3.6, waist: 1.9, boot: 0.02, rear_slope: 0.1, bonnet: 0.02, front_slope: 0.35, roof_inset: 0.1}
  double-decker: {length: 10.9, width: 2.55, height: 4.35, waist: 2.0, boot: 0.02, rear_slope: 0.1, bonnet: 0.02, front_slope: 0.25, roof_inset: 0.1}
