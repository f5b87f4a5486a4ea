"""A refusal names a way out that works, and nonsense in a keyword is refused."""

import pyarrow as pa
import pytest

import fastcm

ROWS = {"label": [0, 1, 0, 1], "score": [0.1, 0.8, 0.6, 0.4]}


@pytest.mark.parametrize("task", [None, "binary", "multiclass", "multilabel"])
def test_padded_token_lists_are_told_to_flatten(task):
    table = pa.table({"label": [[3, 1, -100], [2, 0, 4]], "pred": [[3, 2, 0], [2, 0, 1]]})
    with pytest.raises(fastcm.InputError, match="pass flatten=True"):
        fastcm.evaluate(table, pred="pred", task=task, ignore_label=-100)


@pytest.mark.parametrize(
    "keyword", [{"threads": "banana"}, {"threads": -1}, {"encoding": "banana"}, {"ci": "false"}, {"filesystem": 3}]
)
def test_nonsense_is_refused_where_it_would_go_unused(keyword, tmp_path):
    result = fastcm.evaluate(**ROWS)
    result.save(tmp_path / "day.fcm")
    for call in (
        lambda: fastcm.merge([result], **keyword),
        lambda: fastcm.load(tmp_path / "day.fcm", **keyword),
        lambda: fastcm.Evaluator(**keyword),
    ):
        with pytest.raises(fastcm.InputError, match=next(iter(keyword))):
            call()


def test_valid_keywords_that_go_unused_are_accepted():
    merged = fastcm.merge([fastcm.evaluate(**ROWS)], threads=2, executor=None, logits=False)
    assert merged["accuracy"] == 0.5
