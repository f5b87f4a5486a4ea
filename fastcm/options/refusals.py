"""`--accept`: input that would give a wrong number is refused, unless its code is accepted."""

from collections.abc import Collection, Iterable

from fastcm.errors import InputError, listing, suggestion
from fastcm.options.values import any_names

# A warning's code and message.
Note = tuple[str, str]

# These show in a state's counts, so they are judged again whenever it is opened or merged.
MIX_UPS = (
    "score_is_confidence",
    "one_hot_labels",
    "coded_differently",
    "padding_label",
    "probabilities_as_logits",
    "look_alikes",
    "absent_positive",
    "assumed_element",
)
CODES = (
    *MIX_UPS,
    "totals_row",
    "table_files",
    "uncommitted_files",
    "unfinished_job",
    "prefix_left_out",
    "repeated_file",
    "groups_not_joined",
)


class Refusal(InputError):
    """Input that `--accept` would let through."""


def parse_codes(flag: str, value: object) -> tuple[str, ...]:
    for code in (codes := any_names(flag, value)):
        if code not in CODES:
            hint = suggestion(code, CODES) or f" The codes are {listing(CODES, len(CODES))}."
            raise InputError(f"{flag} takes the code that a refusal names, not {code!r}.{hint}")
    return tuple(sorted(codes))


def refuse_unless_accepted(faults: Iterable[Note], accepted: Collection[str]) -> list[Note]:
    """Return the faults as warnings, if all are accepted."""
    for code, message in (faults := list(faults)):
        if code not in accepted:
            raise Refusal(f"{message} To evaluate it as it is, pass --accept {code}.")
    return faults


def probabilities_note(evidence: str) -> Note:
    message = f"--logits is given, but the scores look like probabilities: {evidence}. If they are, leave --logits out."
    return "probabilities_as_logits", message
