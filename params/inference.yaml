# yaml-language-server: $schema=../docs/study.schema.json
title: The effect of one modality, given the others
aim: Do estimates stay unbiased, and tests hold their size, when an unseen factor drives both features and outcome?
task: inference
replicates: 200
settings:
  n: 150
  effect: {default: 0, rna: 0.2}
factors:
  confounder: [0, 0.25, 0.5]
strategies: [single, early, intermediate, late]
