title: A simulated outcome on measured features
aim: Does the kind of signal, or added noise, change how the strategies compare on these features?
seed: 2027
replicates: 30

settings:
  data:                        # with no outcome here, one is simulated
    modalities: {rna: rna.tsv, protein: protein.csv}
  informative: 8
  r2: 0.6

factors:
  n: [30, 60]
  signal: [shared, specific]
  noise: [0, 0.5]

evaluation: {test_subjects: 30}
