format: 1
class: truck
share: 0.06
bodies:
  light box: {length: 6.9, width: 2.3, height: 3.1, waist: 2.25, boot: 0.02, rear_slope: 0.02, bonnet: 1.5, front_slope: 0.1, roof_inset: 0.02}
  box: {length: 8.4, width: 2.5, height: 3.5, waist: 2.55, boot: 0.02, rear_slope: 0.02, bonnet: 1.7, front_slope: 0.1, roof_inset: 0.02}
  long box: {length: 10.0, width: 2.55, height: 3.8, waist: 2.9, boot: 0.02, rear_slope: 0.02, bonnet: 1.8, front_slope: 0.1, roof_inset: 0.02}
  tipper: {length: 8.0, width: 2.5, height: 3.0, waist: 2.0, boot: 0.1, rear_slope: 0.05, bonnet: 0.1, front_slope: 0.3, roof_inset: 0.06}
  utility: {length: 8.6, width: 2.5, height: 2.9, waist: 2.0, boot: 0.1, rear_slope: 0.05, bonnet: 0.3, front_slope: 0.4, roof_inset: 0.08}
  light tipper: {length: 6.4, width: 2.35, height: 2.8, waist: 1.8, boot: 0.1, rear_slope: 0.05, bonnet: 0.05, front_slope: 0.3, roof_inset: 0.06}
