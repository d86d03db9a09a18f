title: k-means on two views, as in mvlearn's validation
task: clustering
replicates: 50
settings: {mechanism: "generators.py:two_views", n: 1000}
factors:
  shifts:
    3, 3: {first: 3, second: 3}
    1.5, 1.5: {first: 1.5, second: 1.5}
    0.5, 2: {first: 0.5, second: 2}
    0.5, 0.5: {first: 0.5, second: 0.5}
axis: shifts
strategies:
  - {name: first view, use: single, modality: first, clusters: 2}
  - {name: second view, use: single, modality: second, clusters: 2}
  - {name: side by side, use: early, clusters: 2}
metrics: [nmi]
