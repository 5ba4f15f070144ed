"""What a study found, in plain words.

A finding says which method predicts better, then whether the GPs beat the standard baselines, then what to bear in
mind. The rules by which a winner is named are in `comparison`; this module only words their results.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from gpzoo._core.wording import counted, listing
from gpzoo._study import overall
from gpzoo._study.comparison import SMALLEST_ELPD, Contrast, Verdict, against_baselines, contrasts, leader
from gpzoo._study.results import LATENT, DatasetResults, Entrant, Results, capital

# Past this many, data sets are counted and not described, so that the finding stays short.
_MOST_DESCRIBED = 2


def opening(results: Results) -> list[str]:
    """Return the paragraphs that open a report: the overall verdict, where there is one, and then the finding."""
    return _overall(results) + finding(results)


def finding(results: Results) -> list[str]:
    """Return the paragraphs of the finding, of which the first gives the estimate, and then the answer."""
    paragraphs = [*_methods(results), *_baselines(results), _copies(results), _impossible(results), _trust(results)]
    paragraphs += _misfits(results)
    return [paragraph for paragraph in paragraphs if paragraph]


def _methods(results: Results) -> list[str]:
    """Say how empirical and full Bayes compare, and then how any other methods or models do."""
    pairs = {data: contrasts(data) for data in results.datasets}
    everything = [pair for found in pairs.values() for pair in found]
    if len(everything) == 1:
        return _one_comparison(results, everything[0])
    main = [pair for pair in everything if pair.is_main]
    paragraphs = _one_comparison(results, main[0]) if len(main) == 1 else _tally(main)
    paragraphs += _latent_tally([pair for pair in everything if pair.differences == ["latent"]])
    wider = {data: found for data, found in pairs.items() if not found or not all(pair.is_main for pair in found)}
    if len(wider) > _MOST_DESCRIBED:
        paragraphs.append(_leaders(wider))
    else:
        for data, found in wider.items():
            answer, *details = _ranking(results, data, found)
            paragraphs += [" ".join([answer, *details])] if paragraphs else [answer, " ".join(details)]
    counted_only = [pair for pair in everything if len(main) > 1 or not pair.is_main]
    if heavy := [pair for pair in counted_only if pair.set_aside]:
        paragraphs.append(
            f"In {len(heavy)} of {counted(len(counted_only), 'comparison')} the differences in log density are too "
            f"heavy-tailed to average, so the verdict is{_by(heavy)}."
        )
    return paragraphs


def _sentence(results: Results, data: DatasetResults, clause: str) -> str:
    """Make a clause a sentence, which names its data set if the study has several."""
    return f"On {data.name}, {clause}." if len(results.datasets) > 1 else f"{capital(clause)}."


def _by(pairs: list[Contrast]) -> str:
    """Name the scores by which these are judged in place of the log density, if any are."""
    nouns = [pair.score.noun for pair in pairs if pair.set_aside]
    if not nouns:
        return ""
    names = " or ".join(dict.fromkeys(nouns))
    return f" by {names}" if len(nouns) == len(pairs) else f" ({len(nouns)} by {names})"


def _digits(pair: Contrast) -> str:
    """Return the format of a difference, to the precision that two digits of its standard error allow."""
    decimals = max(0, 1 - int(np.floor(np.log10(pair.error))))
    return f".{decimals}f" if decimals <= 6 and pair.error < 1e5 else ".2g"


def _size(pair: Contrast) -> str:
    """Word a difference with its 95% interval, from the side of the one that is ahead."""
    unit, gain = "nats a row" if pair.score.in_nats else f"in {pair.score.noun}", abs(pair.gain)
    if not 0 < pair.error < np.inf:
        return f"{gain:.3g} {unit}"
    low, middle, high = (f"{gain + side * pair.margin:{_digits(pair)}}".replace("-", "−") for side in (-1, 0, 1))
    return f"{middle} {unit} (95% interval {low} to {high})"


def _estimate(pair: Contrast) -> str:
    return f"{pair.ahead.label} is ahead of {pair.behind.label} by {_size(pair)}"


def _zero(gain: float, margin: float) -> str:
    """Say whether an interval excludes zero."""
    if not np.isfinite(gain + margin):
        return "There is no interval"
    return f"That interval {'excludes' if abs(gain) > margin else 'includes'} zero"


def _by_size(pair: Contrast) -> tuple[bool, float]:
    """Order differences by size: those in nats above the others, which go by percentage."""
    return pair.score.in_nats, float(np.nan_to_num(abs(pair.gain) * pair.scale))


def _time(entrant: Entrant) -> str:
    return f"{entrant.seconds:.0f} s" if entrant.seconds >= 10 else f"{entrant.seconds:.2g} s"


def _one_comparison(results: Results, pair: Contrast) -> list[str]:
    """Give the estimate of one comparison, then its answer, and then its evidence."""
    if np.isnan(pair.gain):
        unclear = f"the data cannot tell whether {pair.first.label} or {pair.second.label} predicts better"
        return [_sentence(results, pair.data, unclear), "Both have an infinite score, so there is no difference."]
    answer = {
        Verdict.CLEAR: f"so {pair.ahead.label} predicts better{_by([pair])}",
        Verdict.UNTRUSTED: f"but neither wins, since {pair.ahead.label} cannot be trusted",
    }.get(pair.verdict, f"{'but' if abs(pair.gain) > pair.margin else 'so'} the data cannot tell which predicts better")
    estimate = _sentence(results, pair.data, _estimate(pair))
    return [f"{estimate} {_zero(pair.gain, pair.margin)}, {answer}.", " ".join(_evidence(pair))]


def _evidence(pair: Contrast) -> Iterator[str]:
    """Yield sentences on what a difference rests on, on any doubt about it, and on each side's cost and coverage."""
    data, ahead, behind = pair.data, pair.ahead, pair.behind
    if log := pair.set_aside:
        yield "The differences in log predictive density are too heavy-tailed to average."
        few = f"Their mean favours {log.ahead.label} by {_size(log)}, but a few" if np.isfinite(log.gain) else "A few"
        yield f"{few} rows or folds dominate, so the verdict is{_by([pair])}."
    noun = "forecast" if data.about["forecast"] else "fold"
    folds = counted(len(pair.folds), f"overlapping {noun}" if data.overlap(pair.folds) > 1 else "fold")
    if data.series:
        folds = f"{len(pair.folds):,} series"
    total = f", and comes to {abs(pair.gain) * pair.rows:.1f} in all" if pair.score.in_nats else ""
    yield f"The difference is in {pair.score.noun}, over {counted(pair.rows, 'held-out row')} in {folds}{total}."
    obstacles = {
        Verdict.HEAVY_TAILED: "The differences are too heavy-tailed to average.",
        Verdict.NO_ERROR: "There is no standard error: that takes two folds with different rows, and finite scores.",
        Verdict.SMALL: f"A total under {SMALLEST_ELPD:g} is too small to call.",
        Verdict.UNTRUSTED: f"It is not trusted in {counted(ahead.untrusted, 'fold')}, so it cannot win.",
    }
    if pair.verdict in obstacles:
        yield obstacles[pair.verdict]
    if data.series and ahead.untrusted and pair.verdict is not Verdict.UNTRUSTED:
        yield f"It is not trusted in {counted(ahead.untrusted, 'fold')}."
    if behind.untrusted:
        yield f"{behind.title} is not trusted in {counted(behind.untrusted, 'fold')}."
    yield f"A fit takes {_time(ahead)}, against {_time(behind)} for {behind.label}."
    if ahead.has("covered") and behind.has("covered"):
        shares = [entrant.points("covered").mean() for entrant in (ahead, behind)]
        yield f"Their 95% intervals hold {shares[0]:.0%} and {shares[1]:.0%} of those rows."


def _overall(results: Results) -> list[str]:
    """Give one verdict on full against empirical Bayes, if the study has data sets enough to give it an error."""
    found = overall.of_study(results)
    if not found:
        return []
    unit, by = ("%", " by CRPS or the Brier score") if found.score == overall.LOSS else (" nats a row", "")
    ahead, behind = ("full", "empirical") if found.gain > 0 else ("empirical", "full")
    answer = {
        Verdict.CLEAR: f"so {ahead} Bayes predicts better than {behind} Bayes{by}",
        Verdict.UNTRUSTED: f"but neither wins: {ahead} Bayes scores better, and too many of its fits cannot be trusted",
        Verdict.NOISE: "so the data cannot tell whether empirical or full Bayes predicts better",
    }[found.verdict]
    total = len({data.about["family"] for data in results.datasets})
    over = f"all {total}" if len(found.by_unit) == total else f"{len(found.by_unit)} of the {total}"
    return [
        f"Over {over} data sets, the mean gain of full Bayes{by} is {found.gain:.2g}{unit} (95% "
        f"interval {found.gain - found.margin:.2g} to {found.gain + found.margin:.2g}). "
        f"{_zero(found.gain, found.margin)}, {answer}.",
        f"Each data set counts once, and full Bayes is ahead on {(found.by_unit > 0).sum()}.",
    ]


def _untrusted_leads(pairs: list[Contrast]) -> list[str]:
    number = sum(pair.verdict is Verdict.UNTRUSTED for pair in pairs)
    return [f"In {number} the better score comes from fits that cannot be trusted, so neither wins."] if number else []


def _tally(main: list[Contrast]) -> list[str]:
    """Count the wins of empirical and of full Bayes over several comparisons, and give the largest difference."""
    if not main:
        return []
    full = [pair for pair in main if pair.outcome > 0]
    empirical = [pair for pair in main if pair.outcome < 0]
    answer = f"Neither empirical nor full Bayes predicts clearly better in any of {len(main)} comparisons."
    if full or empirical:
        answer = (
            f"Full Bayes predicts better in {len(full) or 'none'} of {len(main)} comparisons{_by(full)}, "
            f"and empirical Bayes in {len(empirical) or 'none'}{_by(empirical)}."
        )
    undecided = sum(pair.verdict not in (Verdict.CLEAR, Verdict.UNTRUSTED) for pair in main)
    ranked = full + empirical or main
    largest = max(ranked, key=_by_size)
    among = " among those judged by log density" if not largest.set_aside and _by(ranked) else ""
    folds = np.concatenate([pair.by_fold for pair in main])
    ratio = np.median([pair.second.seconds / pair.first.seconds for pair in main])
    sentences = [
        *([f"In {undecided} the data cannot tell."] if 0 < undecided < len(main) else []),
        *_untrusted_leads(main),
        f"Fold by fold, full Bayes is ahead in {(folds > 0).sum()} of {len(folds)}.",
        f"It typically takes {ratio:.{0 if ratio >= 10 else 1}f} times as long.",
    ]
    estimate = (
        f"The largest {'clear ' if largest.winner else ''}difference{among} is {_size(largest)}, "
        f"in favour of {largest.ahead.label} on {largest.data.name}. {_zero(largest.gain, largest.margin)}."
    )
    return [f"{estimate} {answer}", " ".join(sentences)]


def _latent_tally(pairs: list[Contrast]) -> list[str]:
    """For each two ways to infer the function, count how often each wins with all else equal."""
    matches = defaultdict(list)
    for pair in pairs:
        matches[tuple(name for name in LATENT if name in (pair.first.latent, pair.second.latent))].append(pair)
    sentences = []
    for (other, one), found in matches.items():
        won, lost = ([pair for pair in found if pair.winner and pair.ahead.latent == side] for side in (one, other))
        of = counted(len(found), "comparison")
        sentences.append(
            f"{capital(LATENT[one])} beats {LATENT[other]} in {len(won) or 'none'} of {of}{_by(won)}, "
            f"and loses in {len(lost) or 'none'}{_by(lost)}."
            if won or lost
            else f"Neither {LATENT[one]} nor {LATENT[other]} wins any of {of}."
        )
        sentences += _untrusted_leads(found)
    return [" ".join(sentences)] if len(pairs) > 1 else []


def _with_rivals(best: Entrant | None, pairs: list[Contrast]) -> list[Contrast]:
    """Return the leader's comparisons with the other GPs."""
    return [pair for pair in pairs if best in (pair.first, pair.second) and not pair.first.is_baseline]


def _lead_of(best: Entrant | None) -> Callable[[Contrast], tuple[bool, tuple[bool, float]]]:
    """Order the leader's comparisons from its closest rival to its furthest."""
    return lambda pair: (pair.winner is best, _by_size(pair))


def _ranking(results: Results, data: DatasetResults, pairs: list[Contrast]) -> Iterator[str]:
    """Yield a sentence that names the best GP on a data set, and then some on how clear its lead is."""
    best = leader(data)
    rivals = _with_rivals(best, pairs)
    level = [pair.first if pair.second is best else pair.second for pair in rivals if pair.winner is not best]
    if best is None:
        answer = "there is no winner, because no model passed the required checks in every fold"
    elif not rivals:
        answer = f"{best.label} has no other model or method to be compared with"
    elif not level:
        answer = f"{best.label} predicts best{_by(rivals)}"
    else:
        others = level[0].label if len(level) == 1 else f"{len(level)} of its {len(rivals)} rivals"
        answer = f"{best.label} has the best score among the trusted fits, but no clear lead over {others}"
    closest = min((pair for pair in rivals if np.isfinite(pair.gain)), key=_lead_of(best), default=None)
    if closest is None:
        yield _sentence(results, data, answer)
    else:
        estimate = _sentence(results, data, _estimate(closest))
        yield f"{estimate} {_zero(closest.gain, closest.margin)}. {capital(answer)}."
    if lost := [pair for pair in rivals if pair.winner not in (None, best)]:
        yield f"It loses to {lost[0].ahead.label} by {_size(lost[0])}."
    if won := [pair for pair in rivals if pair.winner is best]:
        pair = min(won, key=_by_size)
        cost = f"takes {_time(pair.ahead)} a fit against {_time(pair.behind)}"
        yield f"It beats {pair.behind.label}{'' if pair is closest else f' by {_size(pair)}'}, and {cost}."
    if machines := [pair for pair in pairs if pair.first.is_baseline and pair.second is best]:
        yield f"It is {_lead_over_baseline(min(machines, key=lambda pair: pair.gain))}."


def _leaders(pairs: dict[DatasetResults, list[Contrast]]) -> str:
    """Count the data sets on which one GP beats all the others."""
    clear = []
    for data, found in pairs.items():
        best = leader(data)
        rivals = _with_rivals(best, found)
        if best and rivals and all(pair.winner is best for pair in rivals):
            clear.append(f"{best.label} on {data.name}{_by(rivals)}")
    where = f"{len(clear) or 'none'} of {len(pairs)} data sets"
    return f"One model or method clearly beats all its rivals on {where}{f': {listing(clear, 3)}' if clear else ''}."


def _baselines(results: Results) -> list[str]:
    """Say whether the GPs beat the standard baselines: a paragraph for each data set, or a tally of many."""
    pairs = {data: against_baselines(data) for data in results.datasets}
    pairs = {data: found for data, found in pairs.items() if found}
    if len(pairs) <= _MOST_DESCRIBED:
        return [_sentence(results, data, _against_baselines(found)) for data, found in pairs.items()]
    outcomes = {data.name: [pair.outcome for pair in _hardest(found)] for data, found in pairs.items()}
    every = sum(min(found) > 0 for found in outcomes.values())
    sentences = [f"Every GP beats the standard baselines on {every or 'none'} of {len(pairs)} data sets."]
    for best, words in ((1, "Only some do"), (0, "No GP clearly beats them"), (-1, "Every GP loses to a baseline")):
        if names := [name for name, found in outcomes.items() if max(found) == best and min(found) <= 0]:
            sentences.append(f"{words} on {listing(names, 3)}.")
    return [" ".join(sentences)]


def _hardest(pairs: list[Contrast]) -> list[Contrast]:
    """For each GP, return its contrast with the worst outcome, and of several such the one with the best baseline."""

    def difficulty(pair: Contrast) -> tuple[int, float]:
        return pair.outcome, sum(pair.first.points(key).mean() for key in ("crps", "brier") if pair.first.has(key))

    models = dict.fromkeys(pair.second for pair in pairs)
    return [min((pair for pair in pairs if pair.second is model), key=difficulty) for model in models]


def _by_showing(pair: Contrast) -> tuple[int, float]:
    """Order contrasts with baselines from the GP's worst showing to its best, whatever their scores."""
    return pair.outcome, pair.gain / pair.margin if 0 < pair.margin < np.inf else pair.gain


def _against_baselines(pairs: list[Contrast]) -> str:
    """Say which GPs beat every baseline on one data set. Quote their worst showing, or their best if none does."""
    hardest = _hardest(pairs)
    won = [pair.second.label for pair in hardest if pair.outcome > 0]
    pair = (min if won else max)(hardest, key=_by_showing)
    names = " and ".join(dict.fromkeys(other.first.label for other in pairs))
    every = "every GP" if len(hardest) > 1 else "the GP"
    rival = pair.first.label if all(other.first is pair.first for other in hardest) else ""
    if len(won) == len(hardest):
        answer = f"{every} beats {names}"
    elif won:
        who = f"{won[0]} clearly beats" if len(won) == 1 else f"{len(won)} of the {len(hardest)} GPs clearly beat"
        answer = f"only {who} {names}"
    elif pair.outcome < 0:
        answer = f"{rival or 'a baseline'} predicts better than {every}"
    else:
        who = "no GP clearly beats" if len(hardest) > 1 else "the GP does not clearly beat"
        answer = f"{who} {rival or f'both {names}'}"
    if np.isnan(pair.gain):
        return answer
    answer += f". {pair.second.title} is {_lead_over_baseline(pair)}"
    ours, theirs = (entrant.pooled(pair.folds) for entrant in (pair.second, pair.first))
    for metric, name, digits in (("mase", "MASE", ".3g"), ("rmse", "RMSE", ".4g"), ("error", "error rate", ".1%")):
        if metric in ours and metric in theirs:
            return f"{answer}. Its {name} is {ours[metric]:{digits}}, against {theirs[metric]:{digits}}"
    return answer


def _lead_over_baseline(pair: Contrast) -> str:
    doubt = {
        Verdict.CLEAR: "",
        Verdict.NO_ERROR: ", with no standard error",
        Verdict.UNTRUSTED: ", but the one ahead is not trusted in every fold",
    }.get(pair.verdict, ", which is not a clear difference")
    size = "an infinite log density" if pair.score.in_nats and np.isinf(pair.gain) else _size(pair) + doubt
    return f"{'ahead of' if pair.gain > 0 else 'behind'} {pair.first.label} by {size}"


def _copies(results: Results) -> str:
    found = {data.about["family"]: data.about["copies"] for data in results.datasets if data.about.get("copies")}
    if not found:
        return ""
    where = listing([f"{counted(number, 'row')} in {name}" for name, number in found.items()], 3)
    return f"Exact copies of other rows count once, so that none is both trained on and held out: {where}."


def _impossible(results: Results) -> str:
    """Say which folds hold a value that their model cannot give, such as a zero under logs or a new class."""
    places: dict[str, list[str]] = defaultdict(list)
    for data in results.datasets:
        for entrant in data.entrants:
            for j, record in enumerate(entrant.folds):
                if "impossible" in record:
                    fold = f"the series {data.series[j]}" if data.series else f"fold {j + 1}"
                    places[f"{fold} of {data.name}"] += record["impossible"]
    if not places:
        return ""
    values = list(dict.fromkeys(value for found in places.values() for value in found))
    return (
        f"In {listing(list(places), 3)}, a model cannot score a held-out value ({listing(values, 3)}), as it gives "
        "that no probability. Its log density there is −∞, and its other scores count the value as usual."
    )


def _trust(results: Results) -> str:
    """Count the fits that did not finish, failed a check, drew a warning or had to sample again."""
    records = [record for _, record in results.cells()]
    fits = counted(len(records), "fit")
    sentences = []
    if failed := sum("error" in record for record in records):
        sentences.append(f"{failed} of {fits} did not finish.")
    if untrusted := sum(record.get("trusted") is False for record in records):
        sentences.append(f"{untrusted} of {fits} failed a required check.")
    if not sentences:
        sentences.append(f"All {fits} passed the required checks.")
    scored = [check for record in records if "points" in record for check in record.get("checks", [])]
    warned = Counter(check["name"] for check in scored if not (check["passed"] or check["required"]))
    sentences += [f"An advisory check warns of {name} in {counted(n, 'scored fit')}." for name, n in warned.items()]
    if mended := sum(bool(record.get("mended")) for record in records):
        sentences.append(f"The sampler ran again to pass its checks in {mended}.")
    return " ".join(sentences)


def _misfits(results: Results) -> list[str]:
    """Name each failed check of a model against its data, once however many methods fitted it."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for data in results.datasets:
        for entrant in sorted(data.entrants, key=lambda entrant: entrant.is_full_bayes):
            failed = [check for check in entrant.whole.get("model_checks", []) if not check["passed"]]
            for check in failed:
                found[f"The model “{entrant.model}” may not suit {data.name}"][check["check"]] = check["message"]
    if len(found) > _MOST_DESCRIBED:
        return [f"{len(found)} models may not suit their data. The report has their failed checks, and what to try."]
    return [f"{name} ({', '.join(checks)}). {' '.join(checks.values())}" for name, checks in found.items()]
