import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from omikit import InputError
from omikit.render.jobs import plan_jobs
from omikit.render.sources import ReportSources


def test_plan_jobs_rejects_damaged_or_untagged_notebook(tmp_path):
    (tmp_path / "block.ipynb").write_text("{ not json")
    with pytest.raises(InputError, match=r"block\.ipynb is not a Jupyter notebook"):
        plan_jobs(ReportSources([tmp_path]), 1)
    nbformat.write(new_notebook(cells=[new_code_cell('run = ""')]), tmp_path / "block.ipynb")
    with pytest.raises(InputError, match='no cell tagged "parameters"'):
        plan_jobs(ReportSources([tmp_path]), 1)
