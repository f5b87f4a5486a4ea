"""The metrics of `--amount`: the confusion matrix in money."""

from functools import partial

from fastcm.formulas.catalog import declare

TOTALS = ("tp_amount", "fp_amount", "fn_amount", "tn_amount")
# Each is a count metric, of amounts in place of rows.
SHARES = {"amount_recall": "recall", "amount_precision": "precision"}
_declare = partial(declare, family="amounts", needs=("--amount",), interval="Wilson")

for _name, _rows, _better, _use in zip(
    TOTALS,
    ("true positives", "false positives", "false negatives", "true negatives"),
    ("higher", "lower", "lower", "higher"),
    ("the fraud that is stopped", "the good business that is held up", "the fraud that gets through", "what passes"),
    strict=True,
):
    _declare(
        _name,
        formula=f"the sum of the amounts (with weights, weight × amount) of the {_rows}",
        prefer=f"To put a price on a threshold: it is {_use}.",
        misleads="It grows with the data, and a few large rows can make up most of it.",
        better=_better,
        is_total=True,
        is_main=_name in ("tp_amount", "fn_amount"),
    )
_declare(
    "amount_recall",
    formula="tp_amount / (tp_amount + fn_amount)",
    prefer="When a missed row costs what it is worth: the share of the positives' money that is flagged.",
    misleads="A few large rows can decide it, so it is far noisier than recall.",
    undefined="the positive rows are worth nothing",
    is_main=True,
)
_declare(
    "amount_precision",
    formula="tp_amount / (tp_amount + fp_amount)",
    prefer="When holding up a row costs what it is worth: the share of the flagged money that is positive.",
    misleads="A few large rows can decide it, and the work of a review goes by rows, not by money.",
    undefined="the flagged rows are worth nothing",
)
