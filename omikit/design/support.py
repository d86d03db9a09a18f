"""What may be concluded from a matrix about its factors, and what may not."""

from dataclasses import dataclass

from omikit.core.outline import Outline
from omikit.design.diagnosis import Diagnosis, Inestimable


@dataclass(frozen=True)
class Support:
    """The factors and interactions about which the report may draw conclusions."""

    varied: list[str]  # the factors that take more than one level
    separable: list[str]  # those of them that are not confounded
    alone: list[str]  # those that change alone between some two scenarios
    modelled: list[str]  # those that never do, so that their effects rest on a model
    blurred: bool  # whether two-factor interactions may enter a modelled effect
    lost: list[Inestimable]  # the inestimable interactions of separable factors
    twins: bool  # whether some two interactions of separable factors are fully aliased


def determine_support(outline: Outline, diagnosis: Diagnosis) -> Support:
    """Classify the factors and interactions of ``outline`` by what ``diagnosis`` found estimable."""
    varied = [name for name in outline.factors if len({row.levels[name] for row in outline.scenarios}) > 1]
    confounded = {name for group in diagnosis.confounded for name in group}
    separable = [name for name in varied if name not in confounded]
    modelled = [name for name in diagnosis.unmatched if name not in confounded]
    aliased = {alias.effect[0] for alias in diagnosis.aliases if len(alias.effect) == 1 < len(alias.other)}
    interactions = [entry for entry in diagnosis.inestimable if len(entry.effect) > 1]
    full_aliases = [alias for alias in diagnosis.aliases if alias.full and len(alias.effect) > 1]
    return Support(
        varied=varied,
        separable=separable,
        alone=[name for name in separable if name not in modelled],
        modelled=modelled,
        blurred=bool(aliased.intersection(modelled)) or diagnosis.examined < 2,
        lost=[entry for entry in interactions if confounded.isdisjoint(entry.effect)],
        twins=any(confounded.isdisjoint(alias.effect + alias.other) for alias in full_aliases),
    )
