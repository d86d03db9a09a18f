"""The examples of docs/r.md make a study that runs."""

import re
from pathlib import Path

import omikit

PAGE = (Path(__file__).parents[3] / "docs" / "r.md").read_text()


def test_run_study_accepts_documented_r_examples(tmp_path, require_package):
    require_package("glmnet")
    for text, name in re.findall(r"(?ms)^```r\n(# (\S+\.R)\n.*?)^```", PAGE):
        (tmp_path / name).write_text(text)
    yaml_blocks = ["replicates: 2\nfactors: {n: [40]}\n", *re.findall(r"(?ms)^```yaml\n(.*?)^```", PAGE)]
    (tmp_path / "study.yaml").write_text("".join(yaml_blocks))
    results = omikit.run_study(tmp_path / "study.yaml", workers=1, report=False).results
    assert set(results.query("strategy == 'ipf' and status == 'ok'").metric) == {"median_error", "penalty"}
