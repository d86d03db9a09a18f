"""What a study asks of its strategies, and the outputs by which they answer."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

# The built-in tasks other than prediction, whose default metrics depend on the outcome.
DEFAULT_METRICS = {
    "clustering": ("ari", "nmi", "matched_error", "clusters_found"),
    "factors": ("subspace_f", "subspace_recall", "factor_r2", "signal_loss", "rank_error"),
    "inference": ("squared_error", "bias", "coverage", "rejection"),
}
TASKS = ("prediction", *DEFAULT_METRICS)


class NotApplicable(KeyError, ValueError):
    """A metric asked for an output that the strategy does not give. The argument is the output's name."""

    def __str__(self) -> str:
        return f"{self.args[0]}, which this strategy lacks"


class Outputs(Mapping[str, Any]):
    """A fitted strategy's outputs, by name with or without the last underscore.

    Looking up an absent one raises ``NotApplicable``.

    Args:
        values: The outputs, by name without the underscore.
        copy_on_access: Whether to return deep copies, so that a user's metric cannot change the originals.
    """

    def __init__(self, values: Mapping[str, Any], copy_on_access: bool) -> None:
        self._values = values
        self._copy_on_access = copy_on_access

    def __getitem__(self, name: str) -> Any:
        if (key := name.removesuffix("_")) not in self._values:
            raise NotApplicable(f"{key}_")
        return deepcopy(self._values[key]) if self._copy_on_access else self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def get_fitted_attributes(model: Any) -> dict[str, Any]:
    """Return the public attributes of ``model`` that end in an underscore, by name without it.

    scikit-learn names what a fit learns in this way.
    """
    names = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    # dir() also lists properties that raise AttributeError. Each is read once, since it may be costly.
    return {name[:-1]: value for name in names if (value := getattr(model, name, ...)) is not ...}
