"""The metrics within groups equal scikit-learn's, group by group, however the rows come."""

import pickle
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import fastcm
from groups.users import clicks, group_metrics, rows_of
from support import assert_metrics, assert_same, awkward_scores

pytestmark = pytest.mark.kernels

DATA, TOP_K = clicks(), (1, 3, 200)


def evaluate(data=DATA, **options):
    return fastcm.evaluate(data, **{"group": "user"} | options)


@pytest.mark.parametrize("options", [{"top_k": TOP_K}, {"weight": "weight"}], ids=["plain", "weighted"])
def test_the_whole_and_each_slice(options):
    result, asked = evaluate(by="device", **options), (options.get("top_k", ()), "weight" in options)
    assert_metrics(result, group_metrics(DATA, *asked), 1e-12)
    assert type(result["groups"]) is type(result["ranked_groups"]) is int
    for part in result.slices:
        assert_metrics(part, group_metrics(rows_of(DATA, DATA["device"] == part.by["device"]), *asked), 1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_scores(seed):
    data = clicks(200, 5, seed)
    data["score"] = awkward_scores(np.random.default_rng(seed), data["label"]).astype(np.float64)
    assert_metrics(
        evaluate(data, top_k=4, ci=True, logits=seed % 2, accept="probabilities_as_logits"),
        group_metrics(data, [4]),
        1e-12,
    )


@pytest.mark.parametrize("unit", [1e-200, 1e90])
def test_the_size_of_the_weights_does_not_matter(unit):
    scaled = evaluate(DATA | {"weight": DATA["weight"] * unit}, weight="weight")
    assert scaled["gauc"] == pytest.approx(evaluate(weight="weight")["gauc"], rel=1e-12)


@pytest.mark.parametrize("options", [{"top_k": 5}, {"weight": "weight"}], ids=["plain", "weighted"])
@pytest.mark.parametrize("digits", [0, 9])
def test_one_group_with_half_the_rows_under_any_order_threads_and_memory(options, digits, tmp_path, monkeypatch):
    data, rng = clicks(70_000, 4000, digits=digits), np.random.default_rng(0)
    data["user"][::2] = 7
    options, files, make = options | {"by": "device", "ci": True}, [], tempfile.TemporaryFile
    expected = evaluate(data, **options, threads=1)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **named: files.append(make(**named)) or files[-1])
    for number, some in enumerate(np.array_split(rng.permutation(70_000), 3)):
        pq.write_table(pa.table(rows_of(data, some)), tmp_path / f"{number}.parquet")
    for memory, threads in (("1MB", 2), ("20MB", 3)):
        found = evaluate(tmp_path, **options, memory=memory, threads=threads)
        assert_same(found, expected, exact="weight" not in options)
    assert len(files) > 1 and all(file.closed for file in files)
    alone = rows_of(data, data["user"] == 7)
    assert_metrics(evaluate(alone, weight="weight", memory="1MB"), group_metrics(alone, weighted=True), 1e-12)


def test_ids_of_any_type_in_any_files(tmp_path):
    expected, user = evaluate(top_k=3), DATA["user"]
    for ids in (np.char.add("user-", user.astype(str)), user.astype(float), user.view("u8"), user.astype("M8[ms]")):
        assert_same(evaluate(DATA | {"user": ids}, top_k=3), expected)
    table = pa.table(DATA)
    pq.write_table(table[:500], tmp_path / "integers.parquet")
    pq.write_table(
        table[500:900].set_column(3, "user", table["user"][500:900].cast("string")), tmp_path / "text.parquet"
    )
    pyarrow.csv.write_csv(table[900:], tmp_path / "untyped.csv")
    assert_same(evaluate(sorted(tmp_path.iterdir()), top_k=3), expected)
    pq.write_table(pa.table(DATA | {"user": np.full(len(user), -1)}), tmp_path / "signed.parquet")
    pq.write_table(pa.table(DATA | {"user": np.full(len(user), 2**64 - 1, "u8")}), tmp_path / "unsigned.parquet")
    assert evaluate(tmp_path / "*signed.parquet")["groups"] == 2


def test_crossed_columns_and_arrays():
    crossed = np.char.add(DATA["user"].astype(str), DATA["device"])
    expected = fastcm.evaluate(label=DATA["label"], score=DATA["score"], group=crossed)
    assert expected["groups"] == len(set(crossed))
    assert_same(evaluate(group="user,device"), expected)
    keys = {name: DATA[name] for name in ("device", "user")}
    assert_same(fastcm.evaluate(label=DATA["label"], score=DATA["score"], group=keys), expected)
    lists = {name: DATA[name].reshape(100, 15) for name in ("label", "score")}
    flat = evaluate(DATA | {"user": np.arange(1500) // 15})
    assert_same(fastcm.evaluate(**lists, group=np.arange(100), task="binary"), flat)


def test_other_options_change_nothing_else():
    data = DATA | {"guess": DATA["new"] > 0.3, "device": np.where(DATA["device"] == "watch", None, DATA["device"])}
    options = {"exact": True, "at": "max-f1", "pred": "guess", "score": "score", "by": ["device", "new:0.5"]}
    options |= {"where": "new<0.9"}
    found, plain = evaluate(pa.table(data).to_reader(100), **options), fastcm.evaluate(data, **options)
    assert_metrics(found, plain.metrics, 1e-12)
    assert_metrics(found, group_metrics(rows_of(DATA, DATA["new"] < 0.9)), 1e-12)


def test_what_is_undefined_says_why():
    weighted = evaluate(weight="weight", top_k=2)
    assert np.isnan(weighted["ndcg_at_2"]) and "weight" in weighted.undefined["ndcg_at_2"]
    lone = evaluate(DATA | {"user": np.arange(1500)})
    assert lone.undefined["gauc"] == "no group has both classes" and lone["ranked_groups"] == 0
    assert "lone_rows" in [warning["code"] for warning in lone.warnings]


def test_a_null_group_is_a_missing_value():
    data = DATA | {"user": np.where(np.arange(1500) == 9, np.nan, DATA["user"])}
    with pytest.raises(fastcm.InputError, match=r"column 'user', row 10 is null or NaN\. Pass drop_missing=True"):
        evaluate(data)
    assert_metrics(evaluate(data, drop_missing=True), group_metrics(rows_of(DATA, np.arange(1500) != 9)), 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "score"}, r"column 'score', row 1 is 0\.\d+, which is not an id"),
        ({"group": "huge"}, "too large for float32 to tell from its neighbours"),
        ({"group": "pairs"}, r"is a list\. Name one element, as pairs\[0\]"),
        ({"group": "usr"}, "There is no column 'usr'"),
        ({"pred": "label"}, "group= needs scores"),
        ({"score": ["score", "new"]}, "group= needs a binary task"),
        ({"top_k": 10**6}, "at most 100,000"),
        ({"group": None, "require": "gauc>0.5"}, "needs group="),
        ({"top_k": 3, "require": "ndcg_at_5>0.5"}, "needs top_k=5"),
        ({"top_k": 5, "require": "top_5_accuracy>0.5"}, "needs a multiclass task"),
        ({"top_k": 5, "weight": "weight", "require": "ndcg_at_5>0.5"}, "needs rows with no weights"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fastcm.InputError, match=message):
        evaluate(DATA | {"huge": DATA["user"].astype("f4"), "pairs": np.ones((1500, 2), int)}, **options)


def test_gates():
    rules = ["gauc>=0.6", "uauc>0.99", "groups>=40", "ndcg_at_3>0.1"]
    result = evaluate(top_k=3, ci=True, require=rules, by="device", require_each="ranked_groups>=9")
    assert [check["verdict"] for check in result.checks] == ["pass", "fail", "pass", "pass", "pass", "pass", "fail"]


def test_states_keep_it_all_and_merge_by_adding_up(tmp_path):
    asked = {"ci": True, "at": "recall>=0.7", "max_fpr": 0.2}
    whole = evaluate(by="device", top_k=3, **asked)
    whole.save(tmp_path / "whole.fcm")
    assert_same(fastcm.load(tmp_path / "whole.fcm"), whole)
    assert_same(pickle.loads(pickle.dumps(whole)), whole)
    assert "groups_not_joined" not in [warning["code"] for warning in whole.warnings]

    first = np.arange(1500) < 700
    halves = [evaluate(rows_of(DATA, kept), by="device", top_k=3) for kept in (first, ~first)]
    doubtful = fastcm.merge(halves, ci=True, require="gauc>0")
    assert all("groups_not_joined" in doubtful.slices[0].undefined[name] for name in ("gauc", "groups", "ndcg_at_3"))
    assert (doubtful.checks[0]["verdict"], doubtful.ci, doubtful["f1"]) == ("undecided", {}, whole["f1"])
    assert evaluate(DATA, top_k=3, against=halves, require="delta.gauc>-1").checks[0]["verdict"] == "pass"
    merged = fastcm.merge(halves, ci=True, accept="groups_not_joined")
    apart = evaluate(DATA | {"user": 2 * DATA["user"] + first}, by="device", top_k=3, ci=True)
    assert "groups_not_joined" in [warning["code"] for warning in merged.warnings]
    for name in ("gauc", "gauc_macro", "groups", "ndcg_at_3"):
        assert merged[name] == apart[name]
    for name, tolerance in (("gauc", 1e-12), ("f1", 1e-12), ("log_loss", 1e-12), ("roc_auc", 1.1e-3)):
        assert merged.ci[name] == pytest.approx(apart.ci[name], abs=tolerance)
    with pytest.raises(fastcm.InputError, match=r"group= is \['user'\] in one and \['device'\] in the other"):
        fastcm.merge([evaluate(), evaluate(group="device")])


def test_against_a_state():
    old = evaluate()
    delta = evaluate(score="new", against=old, ci=True).delta["gauc"]
    assert delta["value"] == evaluate(score="new")["gauc"] - old["gauc"] and delta["ci"][0] < delta["value"]
    assert "baseline_differs" in [warning["code"] for warning in fastcm.evaluate(DATA, against=old).warnings]
