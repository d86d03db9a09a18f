import pytest

import omikit


@pytest.mark.parametrize("settings", [{}, {"batch": 1, "confounding": 0.9}])
def test_run_study_shared_features_do_not_change_values(tmp_path, settings):
    def run_values(levels, output_directory):
        study = {"task": "inference", "replicates": 2, "settings": settings | {"n": 40, "features": 20}}
        run = omikit.run_study(
            study | {"factors": {"confounder": levels}}, output_directory, workers=1, report=False
        )
        return run.results.query("confounder == 2").value.to_list()

    assert run_values([0, 1, 2, 3], tmp_path / "together") == run_values([2], tmp_path / "alone")
