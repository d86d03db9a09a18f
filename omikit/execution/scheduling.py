"""Splits the missing fits into tasks: lists of requests whose scenarios share draws and factorisations.

A fit mask is a boolean array of shape (scenarios, replicates, strategies + 1). Its last axis is indexed by
``FitRequest.strategy``.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from omikit import strategies
from omikit.execution.records import FitRequest, Job
from omikit.simulate import Mechanism
from omikit.study import Study
from omikit.utils.typing import Array

_MAX_TASK_SIZE = 2000


def build_job(study: Study, scenarios: Sequence[int]) -> Job:
    """Return the job for those scenarios of ``study`` whose indices are in ``scenarios``."""
    outline = study.outline
    assert outline.seed is not None and outline.evaluation
    baseline = None
    if outline.task == "prediction":
        modalities = list(study.mechanisms[0].features)
        baseline = strategies.define_strategy("baseline", outline.outcome, modalities, study.directory)
    return Job(
        seed=outline.seed,
        inner_folds=outline.evaluation.inner_folds,
        mechanisms=[study.mechanisms[index] for index in scenarios],
        strategies=study.strategies,
        metrics=study.metrics,
        user_code=list({id(config): config for config in study.user_code}.values()),
        baseline=baseline,
        timeout=outline.timeout,
        study_directory=study.directory,
    )


def group_scenarios(mechanisms: Sequence[Mechanism]) -> list[list[int]]:
    """Group the indices of the ``mechanisms`` that share draws.

    The group with the largest data comes first. Each group is in the order that reuses most draws.
    """
    order = sorted(range(len(mechanisms)), key=lambda index: mechanisms[index].draw_order_key)
    groups = [list(group) for _, group in groupby(order, lambda index: mechanisms[index].draw_order_key[:1])]
    return sorted(groups, key=lambda group: -max(mechanisms[index].peak_memory_bytes for index in group))


def select_shard(mask: Array, mechanisms: Sequence[Mechanism], shard_number: int, shard_count: int) -> Array:
    """Restrict the fit ``mask`` to shard ``shard_number`` (from 1) of ``shard_count``.

    A fit's shard depends only on its replicate and ``mechanisms``, not on the progress of other shards.
    """
    group_indices = np.empty(len(mechanisms), int)
    for group_index, scenarios in enumerate(group_scenarios(mechanisms)):
        group_indices[scenarios] = group_index
    is_in_shard = (group_indices[:, None] + np.arange(mask.shape[1])) % shard_count == shard_number - 1
    return mask & is_in_shard[..., None]


def generate_tasks(
    mask: Array, mechanisms: Sequence[Mechanism], worker_count: int, replicate_sign: int
) -> Iterator[list[FitRequest]]:
    """Yield the fits in ``mask`` as tasks: by replicate, and then by each group of ``mechanisms``.

    Small tasks are merged and large ones split, to keep ``worker_count`` workers busy.
    ``replicate_sign`` multiplies each replicate's number; it is -1 for a pilot.
    """
    fit_count = int(mask.sum())
    min_size = min(fit_count // (500 * worker_count), 200)
    max_size = min(max(fit_count // (2 * worker_count), 1), _MAX_TASK_SIZE)
    groups = [np.array(group) for group in group_scenarios(mechanisms)]
    task: list[FitRequest] = []
    for replicate_index in np.flatnonzero(mask.any((0, 2))).tolist():
        for group in groups:
            members, strategy_indices = np.nonzero(mask[group, replicate_index])
            for scenario, strategy in zip(group[members].tolist(), strategy_indices.tolist(), strict=True):
                if len(task) >= max_size and task[-1].scenario != scenario:
                    yield task
                    task = []
                task.append(FitRequest(replicate_sign * (replicate_index + 1), scenario, strategy))
            if len(task) > min_size:
                yield task
                task = []
    if task:
        yield task
