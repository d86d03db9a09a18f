"""The study's ``axis``: the factor along which curves run."""

from omikit.core.outline import Outline, assign_blocks
from omikit.errors import InputError, suggest_name


def apply_axis(outline: Outline, factor: str) -> Outline:
    """Return ``outline`` with ``factor`` as its axis, and with its blocks renumbered for that axis."""
    if factor not in outline.factors:
        raise InputError(f'there is no factor "{factor}". {suggest_name(factor, outline.factors)}')
    blocks = assign_blocks([scenario.levels for scenario in outline.scenarios], factor)
    scenarios = [
        scenario.model_copy(update={"block": block})
        for scenario, block in zip(outline.scenarios, blocks, strict=True)
    ]
    axis = None if factor == outline.size_factor else factor
    return outline.model_copy(update={"axis": axis, "scenarios": scenarios})
