"""The keys of a study file."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, SkipValidation, field_validator

from omikit.core.outline import Author, Display, Evaluation, Precision
from omikit.core.tasks import TASKS
from omikit.design import DesignSpec, Exclusion
from omikit.metrics import MetricEntry
from omikit.simulate import Settings
from omikit.strategies import StrategyEntry
from omikit.utils.validation import STRING_AS_LIST, Spec

MAX_REPLICATES = 1_000_000


class StudyFile(Spec):
    """An omikit study: a scenario matrix, the strategies to compare, and how to score them."""

    # The parts marked SkipValidation are checked by their own layers, which know the outcome and the factors.
    model_config = ConfigDict(coerce_numbers_to_str=True, title="omikit study")

    title: str = Field("Simulation study", max_length=300)
    authors: Annotated[list[Author | str], STRING_AS_LIST] = Field([], max_length=200)
    aim: str = Field("", max_length=5000, description="The question that the study answers.")
    prespecified: bool = Field(False, description="Whether the study was fixed before any result was seen.")
    task: str = Field(
        "prediction", min_length=1, max_length=100, description=f"{', '.join(TASKS)}, or your own."
    )
    seed: int = Field(1, strict=True)
    replicates: Annotated[int, Field(ge=1, le=MAX_REPLICATES, strict=True)] | Precision = 100
    settings: SkipValidation[Settings | dict[str, Any]] = Field({}, description="Held fixed.")
    factors: dict[str, Any] = Field(
        min_length=1, description="For each factor, a list of a setting's values or a map of named levels."
    )
    axis: str | None = Field(
        None, description="The factor along which curves run; by default n, if it varies."
    )
    design: SkipValidation[DesignSpec] = "full"
    exclude: SkipValidation[list[Exclusion]] = []
    evaluation: Evaluation = Evaluation()
    strategies: Annotated[list[SkipValidation[StrategyEntry]], STRING_AS_LIST] = Field(
        ["early", "intermediate", "late"], min_length=1, max_length=100
    )
    focus: str | None = Field(None, description="Claims compare only this strategy with each rival.")
    metrics: Annotated[list[SkipValidation[MetricEntry]], STRING_AS_LIST] = Field(
        [], max_length=50, description="The first is the primary one."
    )
    margin: float | None = Field(
        None, gt=0, description="Smaller differences in the primary metric do not matter."
    )
    target: float | None = Field(None, description="A value of the primary metric: which n reaches it?")
    wanted_se: float | None = Field(
        None, gt=0, description="The report gives the replicates that this SE needs."
    )
    timeout: float | None = Field(3600, gt=0, le=1e7, description="Seconds after which one fit fails.")
    display: dict[str, Display] = Field({}, description="By the name of a strategy, factor, level or metric.")
    show_timing: bool = Field(False, description="Print seconds per fit, which differ between reruns.")

    @field_validator("settings", mode="before")
    @classmethod
    def _require_map(cls, value: Any) -> Any:
        """Reject a ``value`` of ``settings`` that is no map; each mechanism validates the entries."""
        if not isinstance(value, dict):
            raise ValueError("it should be a map of `setting: value` entries")
        return value
