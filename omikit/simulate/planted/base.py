"""Turns a model's planted signal into a sample, by adding quality effects and the assay's scale."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from omikit.core.cohort import Cohort, Modalities, Sample
from omikit.core.outcomes import Outcome, Prediction
from omikit.core.outline import DataTraits, Evaluation
from omikit.errors import InputError
from omikit.simulate import marginals, quality
from omikit.simulate.mechanism import Mechanism, Subjects, define_subjects
from omikit.simulate.modality import collapse_values
from omikit.simulate.settings import FeatureSettings
from omikit.utils.caching import LastValueCache, freeze_arrays
from omikit.utils.typing import Array

Arrays = Mapping[str, Array]  # by modality, (subjects, features)


class PlantedSignal(NamedTuple):
    """What a model draws for one cohort."""

    clean: Arrays  # the signal plus standard normal noise
    truth: dict[str, Any]
    confounder: Array  # its sign sets a subject's batch, where batches are confounded
    # Takes the Gaussian features, NaN where missing, and each modality's noise variance; returns outputs.
    predict_oracle: Callable[[Arrays, Mapping[str, float]], dict[str, Any]]
    y: Array | None = None


class PlantedModel(FeatureSettings):
    """The settings of one task's built-in mechanism, and the signal that they define."""

    stored_name: ClassVar[str]  # part of the key of every stored fit, so it must never change
    outcome: ClassVar[Outcome | None] = None
    outcome_settings: ClassVar[tuple[str, ...]] = ()  # these do not change the features

    @abstractmethod
    def count_signal_features(self) -> dict[str, int]:
        """Return how many leading features of each modality carry any signal.

        Raises:
            InputError: The settings contradict each other.
        """

    @abstractmethod
    def draw_signal(self, subjects: Subjects, noise: Arrays, cache: LastValueCache) -> PlantedSignal:
        """Draw the signal of ``subjects``, and add it to a copy of the standard normal ``noise``."""


@dataclass(kw_only=True)
class PlantedMechanism(Mechanism):
    """One scenario of a ``PlantedModel``. It draws a training cohort and no test set."""

    model: PlantedModel
    signal_feature_counts: dict[str, int]

    @property
    def identity(self) -> Any:
        return [self.model.stored_name, self.settings, self.evaluation.cohorts]

    @property
    def draw_order_key(self) -> tuple[str, ...]:
        return repr(self.features), f"{self.n:7}"

    def draw_sample(self, seed: int, replicate: int, cache: LastValueCache) -> Sample:
        """Draw the cohort of ``replicate``; see ``Mechanism.draw_sample``."""
        subjects, _ = define_subjects(seed, replicate, self.n, self.evaluation)
        noise = {name: subjects.draw_normals(cache, p, "residual", name) for name, p in self.features.items()}
        signal = self.model.draw_signal(subjects, noise, cache)
        qualities = self.model.get_qualities(self.features)
        is_confounded = any(effects.is_confounded for effects in qualities.values())
        ignored = () if is_confounded else self.model.outcome_settings
        key = (subjects, type(self.model), {k: v for k, v in self.settings.items() if k not in ignored})
        X, gaussian, counts = cache.get("planted", key, lambda: self._measure_features(signal, subjects))
        informative = {name: np.arange(count) for name, count in self.signal_feature_counts.items()}
        truth = signal.truth | {"informative": informative}
        if self.traits.marginals != {"gaussian"}:
            truth.pop("signal", None)  # it is not on the features' scale
        variances = {name: 1 + effects.noise for name, effects in qualities.items()}
        oracle = Prediction(outputs=signal.predict_oracle(gaussian, variances))
        realised = quality.compute_realised_missingness([counts])
        return Sample(Cohort(X, signal.y), None, oracle, informative, realised, truth=truth)

    def _measure_features(
        self, signal: PlantedSignal, subjects: Subjects
    ) -> tuple[Modalities, Arrays, quality.MissingCounts]:
        """Apply the quality effects and the marginals to the ``signal`` of ``subjects``.

        Returns:
            The measured features; the oracle's, with only noise and missingness; and the missing counts.
        """
        assays = self.model.expand_setting("marginal", self.features)
        measured, gaussian, missing_counts = {}, {}, quality.MissingCounts()
        for name, effects in self.model.get_qualities(self.features).items():
            gaussian[name] = signal.clean[name].copy()
            quality.add_noise(gaussian[name], effects, subjects, name)
            x = measured[name] = gaussian[name].copy()
            quality.add_artifacts(x, effects, subjects, name, signal.confounder)
            marginals.apply_marginal(x, assays[name], effects.noise)
            missing_counts |= quality.mask_values(x, effects, subjects, name)
            gaussian[name][np.isnan(freeze_arrays(x))] = np.nan
        return marginals.build_modalities(measured, assays), gaussian, missing_counts


def build_planted_mechanism(model: PlantedModel, evaluation: Evaluation) -> PlantedMechanism:
    """Build the mechanism of one scenario's ``model`` under ``evaluation``, or raise ``InputError``."""
    counts = model.count_features()
    qualities, assays = model.get_qualities(counts), model.expand_setting("marginal", counts)
    if any(effects.test_shift for effects in qualities.values()):
        raise InputError("this task has no test set. Remove the setting.", ("test_shift",))
    signal_feature_counts = model.count_signal_features()
    settings = model.model_dump(mode="json", exclude={"mechanism", "data"})
    settings |= model.normalize_settings(model.modality_settings, counts)
    settings |= {"features": counts, "informative": collapse_values(model.count_informative())}
    missingness = quality.get_nominal_missingness(qualities)
    return PlantedMechanism(
        settings=settings,
        evaluation=evaluation,
        outcome=model.outcome,
        features=counts,
        oracle="bound" if any(qualities[name].is_distorted(assays[name]) for name in counts) else "oracle",
        nominal=missingness,
        traits=DataTraits(marginals=frozenset(assays.values()), missing=bool(missingness)),
        peak_memory_bytes=8 * 5 * model.n * sum(counts.values()),
        estimands=tuple(counts) if "effect" in model.modality_settings else (),
        model=model,
        signal_feature_counts=signal_feature_counts,
    )
