format: 1
class: car
share: 0.55
bodies:
  city car: {length: 3.6, width: 1.63, height: 1.48, waist: 0.95, boot: 0.05, rear_slope: 0.3, bonnet: 0.5, front_slope: 0.7, roof_inset: 0.22}
  hatchback: {length: 4.1, width: 1.76, height: 1.48, waist: 0.95, boot: 0.05, rear_slope: 0.5, bonnet: 0.65, front_slope: 0.85, roof_inset: 0.26}
  saloon: {length: 4.7, width: 1.82, height: 1.45, waist: 0.96, boot: 0.45, rear_slope: 0.8, bonnet: 0.85, front_slope: 0.85, roof_inset: 0.28}
  fastback: {length: 4.55, width: 1.78, height: 1.46, waist: 0.96, boot: 0.1, rear_slope: 1.1, bonnet: 0.65, front_slope: 1.0, roof_inset: 0.28}
  estate: {length: 4.7, width: 1.82, height: 1.5, waist: 0.96, boot: 0.05, rear_slope: 0.5, bonnet: 0.85, front_slope: 0.85, roof_inset: 0.26}
  crossover: {length: 4.4, width: 1.83, height: 1.64, waist: 1.06, boot: 0.05, rear_slope: 0.45, bonnet: 0.75, front_slope: 0.75, roof_inset: 0.24}
