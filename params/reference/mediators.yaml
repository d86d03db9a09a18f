title: Van Kesteren and Oberski's filter of mediators
task: selection
replicates: 500
settings: {mechanism: "generators.py:mediators"}
factors: {n: [100]}
strategies: ["generators.py:Sobel"]
metrics: [tpr, fpr, fdp, selected]
