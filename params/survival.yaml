title: What omics add to clinical covariates in predicting survival
aim: Do omics improve on a clinical Cox model, and how does that depend on cohort size and censoring?
seed: 2027
replicates: 40

settings:
  outcome: survival
  r2: 0.6
  signal: specific           # each modality has its own part of the risk
  features: {clinical: 6, rna: 300, methylation: 150}
  marginal: {clinical: clinical}
  loading: {clinical: 0.9}
  weights: {clinical: 1.5}

factors:
  n: [100, 200, 400]
  censoring: [0.3, 0.6]

evaluation:
  horizon: 1                 # the median event time

strategies:
  - {name: clinical only, use: single, modality: clinical, unpenalised: [clinical]}
  - early
  - {name: early with clinical unpenalised, use: early, unpenalised: [clinical]}
  - late
metrics: [uno_c, c_index, integrated_brier]
