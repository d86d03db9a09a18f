# yaml-language-server: $schema=study.schema.json
# `omikit check study.yaml` shows the matrix and the time it will take; `omikit run study.yaml` writes the report.
title: My method beside early, intermediate and late integration
aim: How does test error change with cohort size, and under which conditions does a strategy win?
seed: 2027
replicates: 100              # raise it later: only the new replicates are computed

settings:                    # held fixed; a factor overrides only what it names
  outcome: continuous        # or binary, multiclass, survival
  features: {rna: 300, methylation: 150, protein: 50}
  dependence: 0.5            # correlation between the modalities' latent factors
  r2: 0.5                    # share of the outcome's variance that the latent signal explains

factors:
  n: [100, 200, 400]         # a list: values of the setting of that name
  quality:                   # a map: named levels, each spelled out as settings
    complete: {noise: 0}
    noisier:  {noise: 0.5}

design: full                 # or {fraction: 8}, {one_at_a_time: {...}}, {rows: matrix.csv}

evaluation:
  test_subjects: 1000

strategies:                  # figures and worked examples set the first against the others
  - {name: mine, use: "my_method.py:MyMethod", keep: 30}   # other keys go to the constructor
  - early
  - intermediate
  - late

metrics: [mse]               # the first is the primary one

# display:                   # labels and colours for the report; they refit nothing
#   mine: {label: My method, color: "#d55e00"}
