import html
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

import fastcm
from calls import CALLS

NAMES = ["a|b", "*x* _y_", "<b>z</b>", "[a](http://b)", "`c`", "# h", "a\\|b", "$1 $2", "&amp;", "~~s~~", "@someone"]


def rendered(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_users_text_stays_text():
    rng, key = np.random.default_rng(0), np.repeat(NAMES[:10], 400)
    label = rng.random(4000) < 0.5
    score = rng.normal(3 * label * (key != NAMES[2]))
    page = rendered(fastcm.evaluate(label=label, score=score, by={NAMES[10]: key}, require_each="auc>0.9").markdown())
    assert set(re.findall(r"<(\w+)", page)) <= {
        "h2",
        "h3",
        "p",
        "strong",
        "ul",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "blockquote",
    }
    assert set(NAMES[:10]) <= set(map(html.unescape, re.findall(r"<td[^>]*>(.*?)</td>", page)))
    assert "@someone" not in page
    assert page.index("FAIL") < page.index("is weak") < page.index("<table")


@pytest.mark.parametrize("call", CALLS)
def test_every_table_is_one(call):
    text = CALLS[call]().markdown()
    assert rendered(text).count("<table>") == len(re.findall(r"^\| :?--", text, re.MULTILINE)) > 0
