# yaml-language-server: $schema=../docs/study.schema.json
# Needs R, with install.packages(c("glmnet", "ranger")).
title: A method in Python against two rivals in R
aim: Does screening each modality before ridge regression predict better than a weighted lasso or a random forest?
replicates: 30
settings:
  features: {rna: 200, methylation: 100, protein: 50}
factors:
  n: [50, 100, 200]
  signal: [shared, specific]
strategies:
  - {name: mine, use: "starter/my_method.py:MyMethod"}
  - {name: glmnet, use: "rivals.R:ipf", weight: 2}
  - {name: ranger, use: "rivals.R:forest"}
focus: mine
