import pytest

from fastcm.sources import text
from sources.reading import read, refusal, saved

COLUMNS = "label", "score:number"
CLEAN = "label,score\n0,1\n1,0.25\n1,0.5\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("rows", ["clé,p\né,1\n", "k,p\né,1\n", '{"k": "é", "p": 1}\n'])
def test_other_encodings_must_be_named(file, encoding, rows):
    path, key = file(rows.encode(encoding)), "clé" if "clé" in rows else "k"
    assert "--encoding" in refusal(path, key)
    assert read(path, key, encoding=encoding) == ["é"]


def test_unknown_encodings(file):
    assert "not known" in refusal(file(CLEAN), "label", encoding="klingon")
    assert "not known" in refusal(file(CLEAN), "label", encoding="hex")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("\ufeff \n", "empty"),
        ("0,0.1\nlabel,score\n1,0.9\n", "above its header"),
        ("label,score,score\n1,0.5,0.5\n", "2 columns called"),
        ("Title\nlabel,scor\n1,0.5\n", "Did you mean 'scor'"),
        ("label\tscore\n1\t1,234\n", "decimal mark"),
        ("label;score\n1;0,5\n1;1.234\n", "decimal mark"),
        (b"PK\x03\x04rest", "Excel"),
        ("% Scores\n\n@RELATION preds\n@attribute label {0,1}\n@data\n1,0.5\n", "is an ARFF file"),
        ('<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">', "an Excel workbook"),
        ("label score\n1 0.5\n0  \n", "write an empty value as NA"),
        ("label,score\n1,[0.1 ... 0.2]\n", "shortened for printing"),
        ("id,label,score\n7,1,0,5\n8,0,0,25\n", "expected 3 fields but found 4"),
        ('"id","label","score"\n"a",1,0,5\n"b",0,0,25\n', "expected 3 fields but found 4"),
        ("label\tscore\n1\t0\t0.5\n0\t1\t0.5\n", "expected 2 fields but found 3"),
        ('{\n "label": 1\n', "line 3 column 1"),
        ('{"label": 1, "score": 0.5}\n{"label": 1, "sco', "row 2"),
        ('{"label": 1, "score": 0.5}\nnull\n', "row 2"),
        ('{"label": 1, "score": 0.5}\n{"label": 1, "score": "high"}\n', "row 2: 'high'"),
        ('{"label": 1, "score": [0.5, 0.5]}\n{"label": 1, "score": [1]}\n', "row 2: the vector"),
        ('{"label": 1, "scores": 0.5}\n', "Did you mean 'scores'"),
    ],
)
def test_bad_files(file, content, words):
    assert words in refusal(file(content), *COLUMNS)


def test_limits(file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    monkeypatch.setattr(text, "ROW_LIMIT", 200)
    monkeypatch.setattr("fastcm.sources.csv.reader.ROW_LIMIT", 200)
    assert "limit" in refusal(file(CLEAN + "x" * 1000), *COLUMNS)
    assert "quote" in refusal(file(CLEAN + '1,"' + "x\n" * 1000 + '"\n'), *COLUMNS)


def test_a_row_longer_than_the_parser_s_blocks(tmp_path):
    long = "x" * 5_000_000
    for rows in (f"label,note\n1,{long}\n0,y\n", f'{{"label": "1", "note": "{long}"}}\n{{"label": "0"}}\n'):
        assert read(saved(tmp_path / "long", rows), "label") == ["1", "0"]
