"""A user's mechanism has the guarantees of the built-in one."""

import pickle
import random
import textwrap

import numpy as np
import pytest
from pytest import approx

from omikit import simulate
from omikit.core.outline import Evaluation
from omikit.errors import InputError
from omikit.metrics import BUILT_IN_METRICS
from omikit.utils import resources
from omikit.utils.caching import LastValueCache

LINEAR_SOURCE = '''
import random
import numpy as np

class Mine:
    """A *random* line."""

    def __init__(self, rng, features=3, slope=1.0):
        self.rng, self.features, self.calls = rng, features, 0
        self.effects = slope * (rng.standard_normal(features) + np.random.rand() + random.random())

    def sample(self, n):
        self.calls += 1
        x = self.rng.standard_normal((n, self.features)) + np.random.rand(n, 1) + self.calls
        return {"rna": x}, x @ self.effects
'''


@pytest.fixture
def build_custom(tmp_path):
    """Return a function that builds one scenario of the class or function ``Mine`` per map of settings."""

    def build_custom(code, *settings, **evaluation_settings):
        (tmp_path / "mine.py").write_text(textwrap.dedent(code))
        rows = [{"mechanism": "mine.py:Mine", "n": 20} | row for row in settings or [{}]]
        return simulate.build_mechanisms(rows, Evaluation(test_subjects=20, **evaluation_settings), tmp_path)

    return build_custom


def make_source(result, **attributes):
    """Return the source of a mechanism with these ``attributes`` that returns the expression ``result``."""
    lines = ["import numpy as np", "class Mine:", *(f"    {k} = {v!r}" for k, v in attributes.items())]
    lines += ["    def sample(self, n, rng, times):", "        x = rng.random((n, 2)); y = x[:, 0]"]
    return "\n".join([*lines, f"        return {result}"])


def estimate_effects(cohort):
    """Return the least-squares effects of the features of ``cohort``."""
    return np.linalg.lstsq(cohort.X["rna"], cohort.y)[0]


def test_draw_sample_replicate_shares_population_not_subjects(build_custom, get_cohort_bytes):
    small, large = build_custom(LINEAR_SOURCE, {}, {"n": 30})
    first, second, later = (
        small.draw_sample(1, 1, LastValueCache()),
        large.draw_sample(1, 1, LastValueCache()),
        small.draw_sample(1, 2, LastValueCache()),
    )
    assert estimate_effects(first.train) == approx(estimate_effects(first.test))
    assert estimate_effects(first.train) == approx(estimate_effects(second.train))
    assert estimate_effects(first.train) != approx(estimate_effects(later.train))
    assert get_cohort_bytes(first.test) == get_cohort_bytes(second.test)
    assert abs(np.corrcoef(first.train.X["rna"].ravel(), first.test.X["rna"].ravel())[0, 1]) < 0.5


def test_draw_sample_ignores_cache_and_pickling(build_custom, get_cohort_bytes):
    cache, mechanisms = (
        LastValueCache(),
        build_custom(LINEAR_SOURCE, {}, {"n": 30}, {"slope": 2}, {"features": 5}),
    )
    for mechanism in mechanisms:
        together, alone = (
            mechanism.draw_sample(1, 1, cache),
            pickle.loads(pickle.dumps(mechanism)).draw_sample(1, 1, LastValueCache()),
        )
        assert get_cohort_bytes(together.train) + get_cohort_bytes(together.test) == get_cohort_bytes(
            alone.train
        ) + get_cohort_bytes(alone.test)
    assert [mechanism.features for mechanism in mechanisms] == [{"rna": 3}] * 3 + [{"rna": 5}]


def test_draw_sample_fixed_test_set_fixes_population(build_custom, get_cohort_bytes):
    (fixed,) = build_custom(LINEAR_SOURCE, test_set="fixed")
    first, second = fixed.draw_sample(1, 1, LastValueCache()), fixed.draw_sample(1, 2, LastValueCache())
    assert get_cohort_bytes(first.test) == get_cohort_bytes(second.test)
    assert estimate_effects(second.train) == approx(estimate_effects(first.test))
    assert get_cohort_bytes(first.train) != get_cohort_bytes(second.train)


def test_draw_sample_nested_cohorts_are_shuffled_prefixes(build_custom, get_cohort_bytes):
    labels = {"outcome": "binary", "classes": ["tumour", "normal"]}
    code = make_source('{"a": x}, np.where(np.arange(n) < n / 2, "normal", "tumour")', **labels)
    small, large = (
        mechanism.draw_sample(1, 1, LastValueCache())
        for mechanism in build_custom(code, {"n": 40}, {"n": 450}, cohorts="nested")
    )
    assert get_cohort_bytes(small.train) == get_cohort_bytes(large.train, 40)
    assert 10 < small.train.y.sum() < 30
    assert len(np.unique(large.train.X["a"])) == 900
    assert small.test.y.tolist() == [0] * 10 + [1] * 10


def test_identity_depends_on_settings_code_and_files(build_custom, tmp_path):
    code = """
        import numpy as np
        def Mine(n, rng, table, scale=2):
            return {"a": rng.random((n, 1))}, np.full(n, scale * np.loadtxt(table))
    """
    (tmp_path / "effect.txt").write_text("1.5")
    table = {"table": "effect.txt"}
    first, same, other = build_custom(code, table, table | {"scale": 2}, table | {"scale": 3})
    assert first.draw_sample(1, 1, LastValueCache()).train.y[0] == 3
    assert first.identity == same.identity != other.identity
    assert set(first.inputs) == {"mine.py:Mine", "effect.txt"}
    assert build_custom(code.replace("scale *", "scale +"), table)[0].identity != first.identity
    (tmp_path / "effect.txt").write_text("2.5")
    assert build_custom(code, table)[0].identity != first.identity


def test_draw_sample_survival_with_all_optional_results(build_custom):
    result = """{"X": {"a": x}, "y": {"event": y > 0.2, "time": y}, "oracle": -y,
        "oracle_survival": y[:, None] > times, "realised": {"censoring": np.mean(y <= 0.2)}}"""
    attributes = {"informative": {"a": [0]}, "nominal": {"censoring": 0.2}, "marginals": {"a": "beta"}}
    (mechanism,) = build_custom(
        make_source(result, outcome="survival", bound=True, **attributes), horizon=0.5
    )
    sample = mechanism.draw_sample(1, 1, LastValueCache())
    assert (mechanism.oracle, mechanism.nominal, sample.times[-1]) == ("bound", {"censoring": 0.2}, 0.5)
    assert sample.realised == {"censoring": np.mean(~sample.train.y["event"])}
    assert (sample.informative["a"].tolist(), sample.train.X.marginals) == ([0], {"a": "beta"})
    assert BUILT_IN_METRICS["c_index"].score(sample, sample.oracle) == 1
    assert BUILT_IN_METRICS["integrated_brier"].score(sample, sample.oracle) == 0


@pytest.mark.parametrize(
    ("code", "pattern"),
    [
        (make_source("x, y"), "must return `X, y`"),
        (make_source('{"a": x.T}, y'), r"shape \(2, 20\)"),
        (make_source('{"a": x * np.inf}, y'), "infinite"),
        (make_source('{"a": x}, y * np.nan'), "missing or infinite"),
        (make_source('{"a": x}, y > 0.5'), 'outcome = "binary"'),
        (make_source('{"a": x}, np.where(y > 0.5, 1, -1)', outcome="binary"), "-1, but the classes"),
        (make_source('{"a": x}, y > 0.5, 3 * y', outcome="binary"), "probabilities"),
        (make_source('{"a": x}, y', outcome="survival"), "evaluation.horizon"),
        (make_source('{"a": x}, y', outcome="survival", horizon=1), '"event"'),
        (make_source('{"a": x}, y', informative={"a": [2]}), "from 0 to 1"),
        (make_source("1 / 0"), "ZeroDivisionError"),
        (make_source('{"a": np.random.default_rng().random((n, 2))}, y'), "could not be reproduced"),
        (make_source('{"a": np.random.default_rng(0).random((n, 2))}, np.ones(n)'), "would coincide"),
        ("class Mine: pass", "needs a method `sample"),
        ("def Mine(n, rng, slope): pass", 'needs the setting "slope"'),
    ],
)
def test_build_mechanisms_rejects_invalid_code(build_custom, code, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        build_custom(code)
    assert error.value.key == (0, "mechanism")


def test_build_mechanisms_preserves_stdout_and_global_generators(build_custom, capsys):
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    build_custom(make_source('print("drawing") or ({"a": x}, y)'))
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002
    assert capsys.readouterr().out == ""


def test_build_mechanisms_rejects_misspelt_setting(build_custom):
    with pytest.raises(InputError, match='Did you mean "slope"') as error:
        build_custom(LINEAR_SOURCE, {"mechanism": None}, {"slop": 2})
    assert error.value.key == (1, "slop")


@pytest.mark.parametrize(
    "effects_source",
    ["rng.normal(size=2)", "np.random.randn(2)", "np.random.default_rng(rng.integers(99)).random(2)"],
)
def test_build_mechanisms_rejects_population_drawn_from_rng(build_custom, effects_source):
    code = f"""
        import numpy as np
        def Mine(n, rng):
            x = rng.random((n, 2))
            return dict(rna=x), x @ {effects_source}
    """
    with pytest.raises(InputError, match=r"different populations.*`population`"):
        build_custom(code)


def test_draw_sample_population_generator_serves_training_and_test(build_custom):
    (mechanism,) = build_custom("""
        def Mine(n, rng, population):
            x = rng.random((n, 2))
            return {"rna": x}, x @ population.normal(size=2)
    """)
    first, later = (mechanism.draw_sample(1, replicate, LastValueCache()) for replicate in (1, 2))
    assert estimate_effects(first.train) == approx(estimate_effects(first.test))
    assert estimate_effects(first.train) != approx(estimate_effects(later.train))


def test_build_mechanisms_accepts_draws_that_depend_on_n(build_custom):
    (mechanism,) = build_custom(
        """
        import numpy as np
        def Mine(n, rng, test):
            assert n == (20 if test else 50)
            order, cases = list(range(n)), rng.binomial(n, 0.5)
            rng.shuffle(order)
            x = np.array([rng.multivariate_normal([0, 0], np.eye(2)) for _ in order])
            return {"rna": x}, np.column_stack([rng.normal(size=n) for _ in range(3)]).sum(1) + cases
    """,
        {"n": 50},
    )
    assert mechanism.draw_sample(1, 1, LastValueCache()).test.X.subjects == 20


def test_draw_sample_shipped_generators_have_exact_oracles():
    settings = [{"mechanism": "ding2022.py:Ding", "features": 30}, {"mechanism": "singh2019.py:Singh"}]
    mechanisms = simulate.build_mechanisms(
        settings, Evaluation(test_subjects=8000), resources.get_resource_directory("params")
    )
    ding, singh = (mechanism.draw_sample(1, 1, LastValueCache()) for mechanism in mechanisms)
    assert ding.test.y.var() == approx(1920, rel=0.05)
    assert BUILT_IN_METRICS["mse"].score(ding, ding.oracle) == approx(213.3, rel=0.05)
    assert BUILT_IN_METRICS["calibration_slope"].score(singh, singh.oracle) == approx(1, abs=0.06)
    # The classes' squared Mahalanobis distance is 3 / 3.25 + 3 / 1.25.
    assert BUILT_IN_METRICS["balanced_error"].score(singh, singh.oracle) == approx(0.181, abs=0.013)


@pytest.mark.parametrize("reset", ["np.random.seed(1)", "seed(1)", "random.seed(1)"])
def test_build_mechanisms_rejects_seed_reset_after_features(build_custom, reset):
    code = f"""
        import random, numpy as np
        from numpy.random import seed
        def Mine(n, rng):
            x = rng.random((n, 2))
            {reset}
            return dict(rna=x), x[:, 0] + np.random.normal(size=n) + random.random()
    """
    with pytest.raises(InputError, match="resets the seed"):
        build_custom(code)


def test_build_mechanisms_rejects_fixed_noise_generator(build_custom):
    with pytest.raises(InputError, match="same noise"):
        build_custom(make_source('{"a": x}, y + np.random.default_rng(0).normal(size=n), y'))


def test_draw_sample_sorts_truth_and_keeps_feature_names(build_custom):
    (mechanism,) = build_custom("""
        import pandas as pd
        def Mine(n, rng):
            X = {name: pd.DataFrame(rng.random((n, 2)), columns=["TP53", "MYC"]) for name in ("rna", "meth")}
            truth = {"ranks": {"rna": 1, "joint": 2, "meth": 3}, "informative": {"rna": ["MYC"]}}
            return {"X": X, "y": rng.random(n), "truth": truth}
    """)
    sample = mechanism.draw_sample(1, 1, LastValueCache())
    assert list(sample.truth["ranks"].items()) == [("meth", 3), ("joint", 2), ("rna", 1)]
    assert sample.informative["rna"].tolist() == [1]
    assert sample.train.X.get_feature_names("rna").tolist() == ["TP53", "MYC"]
    assert mechanism.has_labels and mechanism.truth_edition == 2
