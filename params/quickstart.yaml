title: Integration strategies as the cohort grows
aim: How does test error change with cohort size when the signal is shared by the modalities, or specific to each?
seed: 2027
replicates: 100

settings:
  features: {rna: 300, methylation: 150, protein: 50}
  dependence: 0.5
  r2: 0.5

factors:
  n: [100, 200, 400, 800]
  signal: [shared, specific]

strategies: [early, intermediate, late]
metrics: [mse]
