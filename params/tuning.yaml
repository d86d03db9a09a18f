# yaml-language-server: $schema=../docs/study.schema.json
title: How many joint factors should intermediate integration keep?
aim: How sensitive is intermediate integration to its number of components?
replicates: 40
settings:
  n: 200
factors:
  intermediate.components: [1, 2, 5, 10, 20, 50]
  signal: [shared, specific]
strategies: [intermediate, early, late]
focus: intermediate
metrics: [mse, penalty]
