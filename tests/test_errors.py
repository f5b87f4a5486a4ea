import pytest

from fastcm.errors import suggestion


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[("acuracy", "accuracy"), ("lable", "label"), ("roc_acu", "roc_auc"), ("socre", "score"), ("acu", "auc")],
        *[("PHI", "phi"), ("Label", "label"), ("scor", "score"), ("ercall", "recall"), ("ecall", "recall")],
        *dict.fromkeys(["psi", "gauc", "uauc", "gauc_macro", "fdr"]).items(),
    ],
)
def test_a_typo_gets_a_suggestion_and_another_word_does_not(name, meant):
    known = ["accuracy", "auc", "auc_macro", "fpr", "label", "pauc", "phi", "recall", "roc_auc", "score"]
    assert suggestion(name, known) == (f" Did you mean {meant!r}?" if meant else "")
