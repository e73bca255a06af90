format: 1
class: van
share: 0.12
bodies:
  low roof: {length: 5.0, width: 1.93, height: 2.0, waist: 1.2, boot: 0.02, rear_slope: 0.1, bonnet: 0.55, front_slope: 0.75, roof_inset: 0.16}
  panel van: {length: 5.4, width: 2.02, height: 2.3, waist: 1.3, boot: 0.02, rear_slope: 0.08, bonnet: 0.55, front_slope: 0.85, roof_inset: 0.16}
  high roof: {length: 6.0, width: 2.05, height: 2.6, waist: 1.35, boot: 0.02, rear_slope: 0.08, bonnet: 0.6, front_slope: 1.0, roof_inset: 0.16}
  minibus: {length: 6.8, width: 2.05, height: 2.65, waist: 1.35, boot: 0.02, rear_slope: 0.08, bonnet: 0.6, front_slope: 1.0, roof_inset: 0.15}
  box van: {length: 6.3, width: 2.2, height: 2.65, waist: 1.4, boot: 0.02, rear_slope: 0.03, bonnet: 0.9, front_slope: 1.1, roof_inset: 0.06}
