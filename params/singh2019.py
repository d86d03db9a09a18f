"""The generator of diablo.yaml."""

import numpy as np

MODALITIES = ("first", "second", "third")
GROUP_SIZES = (30, 30, 100, 100)  # features on the shared and own factor with the class, then without it


class Singh:
    """The simulation of Singh et al. (2019), Figure 1A.

    Two classes, s = +1 and -1, are equally common. Each of three modalities has 260 features. Of these, 30
    load on a factor that all modalities share and 30 on the modality's own, both normal with mean s times
    half the fold change and variance 1. Another 100 load on a shared and 100 on an own standard normal
    factor. Each vector of loadings has entries of either sign from U(0.2, 0.3), and is scaled to unit
    length. Normal error with standard deviation "noise" is added to every feature.
    """

    outcome = "binary"
    informative = dict.fromkeys(MODALITIES, range(60))

    def __init__(self, rng, fold_change=1.0, noise=0.5):
        self.fold_change, self.noise = fold_change, noise
        self.loadings = {name: [draw_unit_loadings(size, rng) for size in GROUP_SIZES] for name in MODALITIES}

    def sample(self, n, rng):
        """Draw ``n`` subjects from ``rng``, with the oracle's probability of class 1."""
        y = rng.permutation(n) % 2
        shift = (y - 0.5) * self.fold_change
        shared, unrelated = shift + rng.standard_normal(n), rng.standard_normal(n)
        X, log_odds = {}, np.zeros(n)
        for name, loadings in self.loadings.items():
            factors = shared, shift + rng.standard_normal(n), unrelated, rng.standard_normal(n)
            clean = np.hstack([np.outer(f, w) for f, w in zip(factors, loadings, strict=True)])
            X[name] = x = clean + self.noise * rng.standard_normal(clean.shape)
            # Bayes' rule is linear in the scores. The shared factor is measured three times.
            log_odds += self.fold_change * x[:, :30] @ loadings[0] / (3 + self.noise**2)
            log_odds += self.fold_change * x[:, 30:60] @ loadings[1] / (1 + self.noise**2)
        return X, y, 1 / (1 + np.exp(-log_odds))


def draw_unit_loadings(size, rng):
    """Draw ``size`` loadings of either sign from ``rng``, scaled to unit length."""
    loadings = rng.uniform(0.2, 0.3, size) * rng.choice([-1, 1], size)
    return loadings / np.linalg.norm(loadings)
