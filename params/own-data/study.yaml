title: Learning curves on a matched cohort
aim: How well can response be predicted from RNA and protein, and how does that change with cohort size?
seed: 2027
replicates: 30

settings:
  data:                        # made-up files, written by make_data.py
    modalities: {rna: rna.tsv, protein: protein.csv}
    outcome: {file: clinical.csv, column: response}    # for survival: time: days, event: status

factors:
  n: [20, 40, 60]

evaluation: {test_subjects: 30}
