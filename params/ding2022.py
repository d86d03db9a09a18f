"""The generator of cooperative.yaml."""


class Ding:
    """The simulation in the script of Ding et al. (2022).

    Each of two modalities has standard normal features. To the first 30 of each, twice a standard normal
    factor u_k is added, the same in both modalities. The mean outcome mu is 8 times the sum of the factors.
    A training subject's outcome is mu plus normal error with standard deviation "sigma". Test subjects are
    scored against mu itself; for the error against their outcome, add the square of sigma.
    """

    informative = {"x": range(30), "z": range(30)}

    def __init__(self, features=500, sigma=33.0):
        self.features, self.sigma = features, sigma

    def sample(self, n, rng, test):
        """Draw ``n`` subjects and their oracle from ``rng``. A ``test`` set's outcome has no error."""
        u = rng.standard_normal((n, 30))
        X = {name: rng.standard_normal((n, self.features)) for name in ("x", "z")}
        for x in X.values():
            x[:, :30] += 2 * u
        mu = 8 * u.sum(axis=1)
        # Each factor is measured twice, so its posterior mean is 2 (x_k + z_k) / 9.
        oracle = 8 * 2 / 9 * (X["x"][:, :30] + X["z"][:, :30]).sum(axis=1)
        return X, mu if test else mu + self.sigma * rng.standard_normal(n), oracle
