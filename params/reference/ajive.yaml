title: AJIVE's recall of joint and individual spaces, as in Sergazinov's study
task: factors
replicates: 400
settings: {mechanism: "generators.py:joint_and_individual"}
factors: {n: [20]}
strategies: [{use: late, rank: 2, individual: {first: 3, second: 2}, standardise: false}]
metrics:
  - {name: joint, use: "generators.py:recall", direction: higher}
  - {name: first, use: "generators.py:recall", direction: higher, part: first}
  - {name: second, use: "generators.py:recall", direction: higher, part: second}
