"""What was read, and how, for the report."""

from fastcm.results.evaluation import Evaluation


def sources(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(run.source for run in evaluation.runs))


def about(evaluation: Evaluation) -> dict[str, str]:
    settings, runs = evaluation.state.settings, evaluation.runs
    options = dict.fromkeys(option for run in runs for option in run.options)
    facts = {
        option: ", ".join(dict.fromkeys(value for run in runs for value in run.options.get(option, ())))
        for option in options
    }
    facts["files"] = f"{files:,}" if (files := sum(len(run.files) for run in runs)) else ""
    facts["runs merged"] = f"{len(runs):,}" if len(runs) > 1 else ""
    facts["by"] = "; ".join(",".join(key.name for key in keys) for keys in settings.by)
    if settings.scored:
        facts["scores"] = (
            ("logits" if settings.logits else "as given") + ", " + ", ".join(sorted(evaluation.state.score_types))
        )
        facts["bins"] = f"at most {settings.bins:,}"
        facts["pins"] = ", ".join(map(repr, settings.pins))
    return {caption: text for caption, text in facts.items() if text}
