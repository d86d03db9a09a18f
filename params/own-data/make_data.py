"""Write the small made-up files that the studies in this directory read, each as such files often come."""

from pathlib import Path

import numpy as np
import pandas as pd

directory = Path(__file__).parent
rng = np.random.default_rng(1)
ids = pd.Index([f"P{number:03}" for number in range(1, 91)], name="patient")
risk = rng.normal(size=len(ids))


def draw_modality(prefix: str, feature_count: int, informative_count: int) -> pd.DataFrame:
    """Draw features named ``prefix`` plus a number, of which the first ``informative_count`` follow risk."""
    values = rng.normal(size=(len(ids), feature_count))
    values[:, :informative_count] += 0.6 * risk[:, None]
    return pd.DataFrame(values, ids, [f"{prefix}{j + 1}" for j in range(feature_count)]).round(2)


# Genes in rows.
draw_modality("gene", 30, 8).T.to_csv(directory / "rna.tsv", sep="\t", lineterminator="\n")

# Subjects in rows and in another order, six of them absent, from a spreadsheet with decimal commas.
protein = draw_modality("protein", 12, 4).iloc[rng.permutation(len(ids))[6:]]
protein.to_csv(directory / "protein.csv", sep=";", decimal=",", lineterminator="\n")

time, censored = rng.exponential(900 * np.exp(-risk)), rng.uniform(200, 3000, len(ids))
clinical = {
    "response": np.where(risk + rng.normal(0, 0.7, len(ids)) > 0, "resistant", "sensitive"),
    "days": np.ceil(np.minimum(time, censored)).astype(int),
    "status": np.where(time <= censored, "dead", "alive"),
}
pd.DataFrame(clinical, ids).to_csv(directory / "clinical.csv", lineterminator="\n")
