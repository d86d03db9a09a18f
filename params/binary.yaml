title: Classifying disease from counts, methylation and proteins
aim: Which strategy predicts a binary outcome best, and what does it lose when subjects lack a modality?
seed: 2027
replicates: 40

settings:
  outcome: binary
  prevalence: 0.3
  r2: 0.6
  features: {rna: 300, methylation: 150, protein: 50}
  marginal: {rna: counts, methylation: beta}
  module_correlation: 0.3

factors:
  n: [100, 200, 400]
  coverage:
    complete: {absent: 0}
    partial: {absent: {methylation: 0.2, protein: 0.4}, missing: {protein: 0.1}}

strategies:
  - early
  - {name: early lasso, use: early, learner: lasso}
  - intermediate
  - late
metrics: [brier, auc, calibration_slope]
