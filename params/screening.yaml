title: Screening the conditions that move test error
aim: Which of four conditions changes test error, or the gap between strategies, enough to study in full?
seed: 2027
replicates: 100

settings:
  outcome: continuous
  r2: 0.5

factors:
  n: [100, 400]
  dimensions:
    lower:  {features: {rna: 200, methylation: 100, protein: 50}}
    higher: {features: {rna: 2000, methylation: 1000, protein: 200}}
  dependence: [0.2, 0.8]
  signal: [shared, specific]
  quality:
    complete: {noise: 0}
    noisier:  {noise: 0.5}

design:
  fraction: 8                # half of the 16 combinations of the other four factors
  crossed: [n]               # every one of the 8 at both sizes: 16 scenarios

strategies: [early, intermediate, late]
metrics: [mse]
