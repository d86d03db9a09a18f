# yaml-language-server: $schema=../docs/study.schema.json
title: Finding subtypes in three modalities
aim: How far apart must clusters be to be found, when every modality shows them and when each shows only one?
task: clustering
replicates: 40
settings:
  n: 150
factors:
  separation: [3, 4, 5, 6]
  signal: [shared, specific]
strategies:
  - {use: single, clusters: 3}
  - {use: early, clusters: 3}
  - {use: intermediate, clusters: 3}
  - {use: late, clusters: 3}
