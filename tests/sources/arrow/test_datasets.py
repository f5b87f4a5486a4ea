import numpy as np
import pyarrow.dataset as ds

from sources.reading import read, refusal, saved


def test_a_dataset_is_not_narrowed_to_its_first_file(tmp_path):
    saved(tmp_path / "a.parquet", {"p": np.float32([0.5]), "y": [1]})
    saved(tmp_path / "b.parquet", {"p": [0.1]})
    dataset = ds.dataset(tmp_path)
    assert read(dataset, "p:number") == [0.5, 0.1]
    assert "b.parquet" in refusal(dataset, "y")
    assert "b.parquet" in refusal(dataset.filter(ds.field("p") > 0), "p:number")
