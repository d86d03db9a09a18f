title: Early, intermediate and late integration
aim: How does test error change with cohort size, and under which conditions does a strategy win?
seed: 2027
replicates: 100

settings:                    # held fixed; a factor overrides only what it names
  outcome: continuous
  r2: 0.5                    # share of the outcome's variance that the latent signal explains

factors:
  n: [100, 400]              # a list: values of the setting of that name
  dimensions:                # a map: named levels, each spelled out as settings
    lower:  {features: {rna: 200, methylation: 100, protein: 50}}
    higher: {features: {rna: 2000, methylation: 1000, protein: 200}}
  dependence: [0.2, 0.8]     # correlation between the modalities' latent factors
  signal: [shared, specific]
  quality:
    complete: {noise: 0}     # added measurement variance, relative to a feature's own
    noisier:  {noise: 0.5}

design: full
evaluation:
  test_subjects: 1000
  test_set: per_replicate    # or fixed: one set for all replicates; results are conditional on it
  cohorts: independent       # or nested: a smaller cohort is the start of a larger one
strategies: [early, intermediate, late]
metrics: [mse]               # the first is the primary one
