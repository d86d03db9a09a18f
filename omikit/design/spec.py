"""What a study file may say under ``design`` and ``exclude``."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from omikit.utils.validation import Spec


class Reduction(Spec):
    """One of the reduced forms, and the factors that stay out of it."""

    one_at_a_time: dict[str, Any] | None = Field(
        None, description="The baseline level of each factor; the first level where none is given."
    )
    fraction: int | None = Field(None, ge=1, strict=True, description="Rows of a pair-balanced fraction.")
    rows: list[dict[str, Any]] | str | None = Field(None, description="Your own rows, or a table of them.")
    crossed: list[str] | str = Field([], description="Factors crossed in full with the reduced rows.")


DesignSpec = Literal["full", "one_at_a_time"] | Reduction


class Exclusion(Spec):
    """Combinations that are removed from the matrix."""

    when: dict[str, Any] = Field(min_length=1, description="A level, or a list of levels, by factor.")
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
