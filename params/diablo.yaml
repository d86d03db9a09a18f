title: "DIABLO, concatenation and ensemble: Singh et al. (2019), Figure 1A"
aim: How does the balanced error of four sparse PLS classifiers change with the fold change and the noise?
seed: 2027
replicates: 100

settings:
  mechanism: "singh2019.py:Singh"
  n: 180                     # the training part of 10-fold cross-validation on 200 subjects

factors:
  fold_change: [0, 1, 2]
  noise: [0.2, 0.5, 1]       # a standard deviation

strategies:                  # one component, and nothing tuned
  - {name: concatenation, use: early, learner: sparse_pls, components: 1, keep: 180}
  - {name: DIABLO null, use: diablo, components: 1, keep: 60, link: 0}
  - {name: DIABLO full, use: diablo, components: 1, keep: 60, link: 1}
  - {name: ensemble, use: late, combine: vote, learner: sparse_pls, components: 1, keep: 30}
metrics: [balanced_error]
