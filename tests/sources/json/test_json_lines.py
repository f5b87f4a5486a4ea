import json

from sources.reading import read, saved


def test_an_accent_is_one_letter_in_json(file):
    for other in ("e", 1):
        rows = "\n".join(json.dumps({"k": key}) for key in ("e\u0301", "\xe9", other))
        assert read(file(rows), "k") == ["\xe9", "\xe9", other]


def test_json_lines_whose_types_drift(file):
    rows = [{"y": 0, "out": {"p": 1}}] * 150
    rows += [{"out": {"p": 0.5, "q": 2}, "y": 1.0}, {"y": "1", "out": {"p": "0.25"}}, {"y": True, "out": None}, {}]
    path = file("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)))
    labels, scores = read(path, "Y", "out.p:number")
    assert [label and float(label) for label in labels] == [0] * 150 + [1, 1, 1, None]
    assert scores == [1] * 150 + [0.5, 0.25, None, None]


def test_a_json_key_may_first_appear_far_down(tmp_path):
    path = saved(tmp_path / "a.jsonl", '{"p": 1, "o": {}}\n' * 500 + '{"p": NaN, "y": 1, "o": {"k": "a"}}\n')
    assert read(path, "y", "o.k") == [[None] * 500 + [1], [None] * 500 + ["a"]]
