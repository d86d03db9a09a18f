# yaml-language-server: $schema=../docs/study.schema.json
title: Recovering joint factors
aim: Which strategy finds the factors that all modalities share, as one modality's own factors grow stronger?
task: factors
replicates: 40
factors:
  n: [100, 200, 400]
  individual_strength.rna: [0.4, 2]
strategies:
  - {use: early, rank: 2, individual: 2}
  - {use: intermediate, rank: 2, individual: 2}
  - {use: late, rank: 2, individual: 2}
  - {name: late with ranks chosen, use: late}
