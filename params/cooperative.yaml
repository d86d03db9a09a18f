title: "Cooperative learning in the setting of Ding et al. (2022)"
aim: When two modalities measure the same factors, does a penalty on their disagreement improve on the lasso?
seed: 2027
replicates: 40

settings:
  mechanism: "ding2022.py:Ding"
  features: 500
  sigma: 33

factors:
  n: [200]

evaluation:
  inner_folds: 10

strategies:
  - {name: x alone, use: single, modality: x, learner: lasso}
  - {name: z alone, use: single, modality: z, learner: lasso}
  - {name: early lasso, use: early, learner: lasso}
  - {name: cooperative, use: cooperative, rho: [0, 0.2, 0.4, 0.6, 0.8, 1, 3, 5, 9]}
metrics: [mse]               # against the mean outcome; add 1,089 for the error against the outcome
