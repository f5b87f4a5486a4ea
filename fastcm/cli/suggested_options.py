"""The columns of the command that `fastcm inspect` suggests, by their names and values. In doubt, a placeholder."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from fastcm.sources.columns.labelled import labelled_fields

PLACEHOLDER = "COLUMN"
# Names as patterns over their words, best first. Beside a column that says it is true, "label" is a prediction.
_LABELS = (
    "(y_|ground_)?(true|truth)|(true|gold|actual|gt)_(label|class|y)s?|(label|class)_true",
    "labels?",
    "y|y_test|targets?|actuals?|gold",
    "(.*_)?(labels?|target|actual|truth)(_.*)?|(true|gold|gt)_.*",
    "class|obs|outcome",
)
_SCORES = ("scores?", "probability", "y_score", "p|(y_)?(prob|proba|probs|probabilities)")
_SCORE_WORDS = ("(.*_)?(prob[a-z]*|p)(_.*)?", "(.*_)?scores?(_.*)?", "(.*_)?logits?(_.*)?")
_PREDICTION = "(.*_)?(y?pred(s|ict|icted|ictions?)?|y?hat|guess)(_.*)?"
_BOOKKEEPING = "(.*_)?(id|index|k?fold|split|train|test|valid|seed|epoch|group|correct|w|weights?)(_.*)?"
_WEIGHTS = ("weight", "weights", "sample_weight")
_USUAL_POSITIVES = {"1": ("0", "-1"), "true": ("false",)}
_POSITIVES = _USUAL_POSITIVES | {"yes": ("no",), "y": ("n",), "positive": ("negative",), "pos": ("neg",)}
_NEGATIVE = "(.*_)?(0|false|no|not|neg|negative)(_.*)?"
# With fewer rows, a column may follow another by chance.
_TELLING_ROWS = 50


@dataclass
class _Column:
    name: str
    type: str
    # From the first rows, with None for a null.
    values: list[Any]

    @cached_property
    def words(self) -> str:
        """The last part of the name as `lower_case_words`, whether it was `predLabel`, `p1` or `Pred label`."""
        return "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+", self.name.rpartition(".")[2])).lower()

    def is_called(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.words))

    @property
    def is_vector(self) -> bool:
        return self.type.startswith("list") or self.type.endswith("vector")

    @property
    def is_labelled(self) -> bool:
        return self.type.startswith("list<struct<") and labelled_fields(re.findall(r"(\w+): ", self.type)) is not None

    @property
    def is_number(self) -> bool:
        return bool(re.match("u?int|float|decimal|number", self.type))

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array([value if isinstance(value, int | float | Decimal) else np.nan for value in self.values], float)

    @cached_property
    def has_fractions(self) -> bool:
        if self.is_vector or not self.values:
            return bool(re.search("float|decimal|number|vector", self.type))
        return bool((np.floor(self.numbers) < self.numbers).any())

    @property
    def is_probability(self) -> bool:
        return self.is_number and self.has_fractions and not ((self.numbers < 0) | (self.numbers > 1)).any()

    @property
    def holds_classes(self) -> bool:
        if self.is_vector:
            return not self.is_labelled
        return self.type in ("bool", "string") or (self.is_number and not self.has_fractions)

    @cached_property
    def classes(self) -> set[str]:
        return set() if self.is_vector else {_text(value) for value in self.values if value is not None}


@np.errstate(all="ignore")
def suggested_options(columns: Sequence[tuple[str, str]], sample: dict[str, list[Any]]) -> list[str]:
    """Return the options that name the label, the scores or predictions, and the weight."""
    every = [_Column(name, kind, sample.get(name, [])) for name, kind in columns]
    weight = _best([column for column in every if column.is_number], _WEIGHTS)
    left = [column for column in every if column is not weight]
    discrete = [column for column in left if column.holds_classes]
    predictions = [column for column in discrete if column.is_called(_PREDICTION) and not column.has_fractions]
    others = [column for column in discrete if column not in predictions and not column.is_called(_PREDICTION)]
    label = _best(others, _LABELS)
    # A pipeline's "label" beside the true one is what it predicted.
    predictions += [column for column in others if label and column is not label and column.is_called("label")]
    predictions = predictions or [column for column in others if label and _follows(column, label)]
    left = [column for column in left if column is not label and column not in predictions]
    scores = [column for column in every if column.is_labelled][:1] or _class_scores(left, label) or _one_score(left)
    if label and label.is_called(_LABELS[-1]) and len(label.classes) > 2 and _is_one_number(scores):
        # Beside one score, a "class" with many values may as well be a feature.
        label = label if any(column.classes & label.classes for column in predictions) else None
    elif not any(column.is_called(pattern) for column in others for pattern in _LABELS):
        label = _unnamed_label([column for column in others if column not in scores], scores)
    options = _score_options(scores, label, predictions)
    if not options:
        fitting = [column for column in predictions if not (label and label.classes) or column.classes & label.classes]
        options = ["--pred", fitting[0].name if len(fitting) == 1 else PLACEHOLDER] if fitting else []
        # A language model's free answers would each be a class.
        if label and len(fitting) == 1 and fitting[0].type == "string" and len(fitting[0].classes - label.classes) > 2:
            are_all_seen = 2 * len(label.classes) ** 2 < len(label.values)
            options += ["--classes", ",".join(sorted(label.classes))] if are_all_seen else []
        options = options or ["--score", PLACEHOLDER]
    return ["--label", label.name if label else PLACEHOLDER, *options, *(["--weight", weight.name] if weight else [])]


def _follows(column: _Column, label: _Column) -> bool:
    """Whether it has the label's classes, and mostly its values. Of 0 and 1, that may as well be a strong feature."""
    if column is label or len(column.classes & label.classes) < 2 or _positive(column.classes, _USUAL_POSITIVES):
        return False
    ours, theirs = (np.array(list(map(_text, each.values))) for each in (column, label))
    by_chance = sum((ours == name).mean() * (theirs == name).mean() for name in label.classes)
    agreement = (ours == theirs).mean()
    return bool(by_chance + 0.4 * (1 - by_chance) <= agreement < 1) and not column.is_called(_BOOKKEEPING)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float | Decimal) and float(value).is_integer() else value)


def _best(columns: Sequence[_Column], patterns: Iterable[str]) -> _Column | None:
    """Return the column with the best name, unless two are as good."""
    for pattern in patterns:
        if found := [column for column in columns if column.is_called(pattern)]:
            return found[0] if len(found) == 1 else None
    return None


def _is_one_number(scores: list[_Column]) -> bool:
    return len(scores) == 1 and not scores[0].is_vector


def _class_names(scores: list[_Column], label: _Column | None) -> list[str]:
    """Return what is left of each name without the part that all share: 0 and 1 of `p0` and `p1`."""
    names = [column.name for column in scores]
    shared = max(cut for cut in range(len(names[0]) + 1) if len({name[:cut] for name in names}) == 1)
    endings = [[name[cut:] for name in names] for cut in range(shared, -1, -1)]
    classes = label.classes if label else set()
    spelling = {name.lower(): name for name in classes}
    spelt = [[spelling.get(name.lower(), name) if name not in classes else name for name in each] for each in endings]
    return next((each for each in spelt if classes <= set(each)), endings[0])


def _class_scores(columns: list[_Column], label: _Column | None) -> list[_Column]:
    """Find columns that hold one score a class: probabilities that add up to 1, or logits named after the classes."""
    if any(column.is_called(_SCORES[0]) and column.has_fractions for column in columns):
        return []
    numbers = [column for column in columns if column.is_number and column.values]
    families: dict[str, list[_Column]] = {"": [column for column in numbers if column.is_probability]}
    for column in numbers:
        families.setdefault(column.words.partition("_")[0], []).append(column)
    found: list[list[_Column]] = []
    for prefix, family in families.items():
        if len(family) < 2 or family in found:
            continue
        sums = sum(column.numbers for column in family)
        adds_up = any(column.has_fractions for column in family) and not np.any(np.abs(sums - 1) > 0.02)
        are_logits = prefix.startswith("logit") and label and label.classes == set(_class_names(family, label))
        if adds_up or (are_logits and not found):
            found.append(family)
    return found[0] if len(found) == 1 else []


def _one_score(columns: list[_Column]) -> list[_Column]:
    fractions = [column for column in columns if column.has_fractions]
    shares = [column for column in fractions if column.is_probability]
    whole = [column for column in columns if column.is_number and column.is_called("score")]
    named = [column for column in fractions if column.is_called("|".join((*_SCORES, *_SCORE_WORDS, _PREDICTION)))]
    # Beside a probability, a "credit_score" of 700.5 is a feature.
    likely = [column for column in named if not shares or column in shares or column.is_vector]
    score = _best(fractions, _SCORES) or _best(likely, (*_SCORE_WORDS, _PREDICTION)) or _best(whole, _SCORES)
    if not score and not named and len(shares) == 1 and not shares[0].is_called(_BOOKKEEPING):
        score = shares[0]
    return [score] if score else []


def _separation(score: _Column, column: _Column, positive: str) -> tuple[float, float]:
    """Return the ROC AUC of a score for a column's class, and its distance from chance in standard errors."""
    known = np.array([value is not None for value in column.values], bool) & ~np.isnan(score.numbers)
    hits = np.array([_text(value) == positive for value in column.values], bool)
    high, low = score.numbers[known & hits], np.sort(score.numbers[known & ~hits])
    if not (pairs := len(high) * len(low)):
        return 0.5, 0.0
    area = (low.searchsorted(high, "left") + low.searchsorted(high, "right")).sum() / (2 * pairs)
    return area, (area - 0.5) / np.sqrt((len(high) + len(low) + 1) / (12 * pairs))


def _unnamed_label(columns: list[_Column], scores: list[_Column]) -> _Column | None:
    """Take the only column that fits the scores, unless it ignores them or is merely their verdict."""
    columns = [column for column in columns if column.classes and not column.is_called(_BOOKKEEPING)]
    if len(scores) > 2:
        fitting = [column for column in columns if column.classes <= set(_class_names(scores, column))]
    else:
        # A rare label may show one class in the first rows.
        fitting = [column for column in columns if len(column.classes) == 2 or column.classes <= {"0", "false"}]
    if len(fitting) != 1 or not scores or scores[0].is_vector or len(fitting[0].classes) < 2:
        return None
    label = fitting[0]
    if len(scores) > 1:
        names = np.array(_class_names(scores, label))
        verdicts = names[np.argmax([score.numbers for score in scores], axis=0)]
        is_verdict = verdicts.tolist() == list(map(_text, label.values))
        return label if label.classes <= set(names) and not is_verdict else None
    area, distance = _separation(scores[0], label, _positive(label.classes) or max(label.classes))
    return None if area in (0, 1) or (len(label.values) >= _TELLING_ROWS and abs(distance) < 3) else label


def _positive(classes: Iterable[str], pairs: dict[str, tuple[str, ...]] = _POSITIVES) -> str | None:
    """Return the positive class, where the classes are a well-known pair or half of one."""
    spelling = {name.lower(): name for name in classes}
    fitting = (positive for positive, negatives in pairs.items() if spelling.keys() <= {positive, *negatives})
    return next((spelling.get(positive, positive) for positive in fitting), None)


def _score_options(scores: list[_Column], label: _Column | None, predictions: list[_Column]) -> list[str]:
    """Return nothing where the scores do not suit the label."""
    if not scores:
        return []
    classes = label.classes if label else set()
    logits = ["--logits"] if scores[0].is_called(_SCORE_WORDS[-1]) and not scores[0].is_probability else []
    if scores[0].is_labelled:
        return [
            "--score",
            scores[0].name,
            *(_positive_option(classes, _positive(classes)) if len(classes) == 2 else []),
        ]
    if scores[0].is_vector:
        are_numbers = _positive(classes, _USUAL_POSITIVES) or all(name.isdigit() for name in classes)
        return ["--score", scores[0].name, *logits, *([] if are_numbers else ["--classes", "CLASS1,CLASS2,..."])]
    if len(scores) == 1:
        return _binary_options(scores[0], label, predictions, logits)
    names = _class_names(scores, label)
    if len(scores) == 2 and not logits and (positive := _positive(names)) in names:
        usual = _positive(classes, _USUAL_POSITIVES)
        return ["--score", scores[names.index(positive)].name, *_positive_option(classes, usual or _positive(classes))]
    if not classes <= set(names):
        names = [f"CLASS{at + 1}" for at in range(len(scores))]
    return [*(word for score in scores for word in ("--score", score.name)), *logits, "--classes", ",".join(names)]


def _binary_options(score: _Column, label: _Column | None, predictions: list[_Column], logits: list[str]) -> list[str]:
    classes = label.classes if label else set()
    if len(classes) > 2 or (label and label.is_vector):
        return []
    # The confidence in whichever class was predicted is never below a half.
    if score.is_probability and not (score.numbers < 0.5).any() and any(len(each.classes) > 1 for each in predictions):
        return []
    positive = _positive(classes)
    if not _positive(classes, _USUAL_POSITIVES):
        positive = next((name for name in sorted(classes) if score.words.endswith(f"_{name.lower()}")), positive)
    elif score.is_called(_NEGATIVE):
        return []
    if label and positive and not score.is_called(_SCORES[0]) and _separation(score, label, positive)[1] < -3:
        return []
    return ["--score", score.name, *logits, *_positive_option(classes, positive)]


def _positive_option(classes: set[str], positive: str | None) -> list[str]:
    return [] if _positive(classes, _USUAL_POSITIVES) else ["--positive", positive or "VALUE"]
