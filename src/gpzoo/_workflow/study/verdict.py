"""What a study found, in plain words."""

from collections import Counter

import numpy as np

from gpzoo._core.errors import listing
from gpzoo._workflow.study import overall
from gpzoo._workflow.study.comparison import SCORES, SMALLEST_ELPD, Contrast, against_baselines, contrasts, leader
from gpzoo._workflow.study.results import LATENT, DatasetResults, Entrant, Results

# Past this many, data sets are counted and not described, so that the finding stays short.
_MOST_DESCRIBED = 2


def opening(results: Results) -> list[str]:
    """The paragraphs that open a report: the overall verdict, where there is one, and then the finding."""
    return _overall(results) + finding(results)


def finding(results: Results) -> list[str]:
    """Paragraphs, of which the first is one sentence with the answer."""
    pairs = {data: contrasts(data) for data in results.datasets}
    everything = [pair for found in pairs.values() for pair in found]
    main = [pair for pair in everything if pair.is_main]
    paragraphs: list[str] = []
    if len(main) > 1:
        paragraphs += _tally(main)
    elif main or len(everything) == 1:
        (pair,) = main or everything
        paragraphs += [_where(pair.data, results, _answer(pair)), _evidence(pair)]
    if len(everything) != 1:
        wider = [data for data, found in pairs.items() if not found or not all(pair.is_main for pair in found)]
        latent = [pair for pair in everything if pair.axis == "latent"]
        if len(latent) > 1:
            paragraphs += _latent_tally(latent)
        if len(wider) > _MOST_DESCRIBED:
            paragraphs.append(_leaders({data: pairs[data] for data in wider}))
        else:
            for data in wider:
                answer, detail = _ranking(data, pairs[data])
                answer = _where(data, results, answer)
                paragraphs += [f"{answer} {detail}".strip()] if paragraphs else [answer, detail]
        paragraphs.append(_set_aside([pair for pair in everything if len(main) > 1 or not pair.is_main]))
    paragraphs += [*_baselines(results), _copies(results), _impossible(results), _trust(results)]
    return [paragraph for paragraph in paragraphs if paragraph]


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _with_error(value: float, error: float, unit: str) -> str:
    """A value and its standard error, to the precision that two digits of the error allow."""
    if not (np.isfinite(error) and error > 0):
        return f"{value:.3g} {unit}"
    decimals = max(0, 1 - int(np.floor(np.log10(error))))
    digits = f".{decimals}f" if decimals <= 6 and error < 1e5 else ".2g"
    return f"{value:{digits}} {unit} (standard error {error:{digits}})"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def _where(data: DatasetResults, results: Results, clause: str) -> str:
    return f"On {data.name}, {clause}." if len(results.datasets) > 1 else f"{capital(clause)}."


def _by(pairs: list[Contrast]) -> str:
    """The words that name the scores by which these are judged in place of the log density, if any are."""
    names = " or ".join(dict.fromkeys(SCORES[pair.score] for pair in pairs if pair.set_aside))
    if not names:
        return ""
    number = sum(bool(pair.set_aside) for pair in pairs)
    return f" by {names}" if number == len(pairs) else f" ({number} by {names})"


def _answer(pair: Contrast) -> str:
    if pair.verdict == "clear":
        return f"{pair.ahead.label} predicts better than {pair.behind.label}{_by([pair])}"
    if pair.verdict == "unsound":
        lead = f"{pair.ahead.label} scores better than {pair.behind.label}{_by([pair])}"
        return f"neither wins: {lead}, but cannot be trusted"
    return f"the data cannot tell whether {pair.first.label} or {pair.second.label} predicts better"


def _size(pair: Contrast) -> str:
    unit = "nats a row" if pair.score == "log_density" else f"in {SCORES[pair.score]}"
    return _with_error(abs(pair.gain), pair.error, unit)


def _rank(pair: Contrast) -> tuple[bool, float]:
    """A key that orders differences by size: those in nats above the others, which go by percentage."""
    in_nats = pair.score == "log_density"
    return in_nats, float(np.nan_to_num(abs(pair.gain) * (1 if in_nats else pair.percent)))


def _set_aside(pairs: list[Contrast]) -> str:
    if not (heavy := [pair for pair in pairs if pair.set_aside]):
        return ""
    return (
        f"In {len(heavy)} of {count(len(pairs), 'comparison')} the differences in log density are too heavy-tailed to "
        f"average, so the verdict is{_by(heavy)}."
    )


def _evidence(pair: Contrast) -> str:
    if np.isnan(pair.gain):
        return "Both have an infinite score, so there is no difference to judge by."
    opening = ""
    if log := pair.set_aside:
        side = f"Their mean favours {log.ahead.label} by {_size(log)}, but a few" if np.isfinite(log.gain) else "A few"
        opening = (
            f"The differences in log predictive density are too heavy-tailed to average. {side} rows or folds "
            f"dominate, so the verdict is{_by([pair])}. "
        )
    total = f", {abs(pair.gain) * pair.rows:.1f} in all" if pair.score == "log_density" else ""
    measure = " in log predictive density" if pair.score == "log_density" else ""
    obstacle = {
        "clear": "",
        "heavy": " The differences are too heavy-tailed to average.",
        "no error": " There is no standard error: that takes two folds with different rows, and finite scores.",
        "noise": f" That is within the noise: the 95% interval reaches {pair.margin:.2g} either side.",
        "small": f" A total under {SMALLEST_ELPD:g} is too small to call.",
        "unsound": f" It is not trusted in {count(pair.ahead.unsound, 'fold')}, so it cannot win.",
    }[pair.verdict]
    if pair.ahead.unsound and pair.verdict != "unsound" and pair.data.series:
        obstacle += f" It is not trusted in {count(pair.ahead.unsound, 'fold')}."
    if pair.behind.unsound:
        obstacle += f" {capital(pair.behind.label)} is not trusted in {count(pair.behind.unsound, 'fold')}."
    noun = "forecast" if pair.data.about["forecast"] else "fold"
    folds = count(len(pair.folds), f"overlapping {noun}" if pair.data.overlap(pair.folds) > 1 else "fold")
    if pair.data.series:
        folds = f"{len(pair.folds):,} series"
    return (
        f"{opening}{capital(pair.ahead.label)} is ahead{measure} by {_size(pair)}{total}, "
        f"over {count(pair.rows, 'held-out row')} in {folds}.{obstacle} "
        f"A fit takes {duration(pair.ahead.seconds)}, against {duration(pair.behind.seconds)} for {pair.behind.label}."
        f"{_coverage(pair)}"
    )


def _coverage(pair: Contrast) -> str:
    if not (pair.ahead.has("covered") and pair.behind.has("covered")):
        return ""
    ahead, behind = (entrant.points("covered").mean() for entrant in (pair.ahead, pair.behind))
    return f" Their 95% intervals hold {ahead:.0%} and {behind:.0%} of those rows."


def _overall(results: Results) -> list[str]:
    """One verdict on full against empirical Bayes, if the study has data sets enough to give it an error."""
    if not (found := overall.of_study(results)):
        return []
    size = "{:.2g} nats a row" if found.score == overall.LOG_DENSITY else "{:.2g}%"
    by = "" if found.score == overall.LOG_DENSITY else " by CRPS or the Brier score"
    ahead, behind = ("full", "empirical") if found.gain > 0 else ("empirical", "full")
    answer = {
        "clear": f"{ahead} Bayes predicts better than {behind} Bayes{by}",
        "unsound": f"neither wins: {ahead} Bayes scores better{by}, but too many of its fits cannot be trusted",
        "noise": "the data cannot tell whether empirical or full Bayes predicts better",
    }[found.verdict]
    low, high = (f"{found.gain + side * found.margin:.2g}" for side in (-1, 1))
    return [
        f"Over all {len(found.by_unit)} data sets, {answer}.",
        f"The mean gain of full Bayes{by} is {size.format(found.gain)}, with a 95% interval from {low} to {high}. Each "
        f"data set counts once, and full Bayes is ahead on {(found.by_unit > 0).sum()}.",
    ]


def _barred(pairs: list[Contrast]) -> list[str]:
    barred = sum(pair.verdict == "unsound" for pair in pairs)
    return [f"In {barred} the better score comes from fits that cannot be trusted, so neither wins."] if barred else []


def _tally(main: list[Contrast]) -> list[str]:
    full = [pair for pair in main if pair.winner is pair.second]
    empirical = [pair for pair in main if pair.winner is pair.first]
    undecided = sum(not pair.winner and pair.verdict != "unsound" for pair in main)
    if full or empirical:
        answer = (
            f"Full Bayes predicts better in {len(full) or 'none'} of {len(main)} comparisons{_by(full)}, "
            f"and empirical Bayes in {len(empirical) or 'none'}{_by(empirical)}."
        )
    else:
        answer = f"Neither empirical nor full Bayes predicts clearly better in any of {len(main)} comparisons."
    sentences = [f"In {undecided} the data cannot tell."] if 0 < undecided < len(main) else []
    sentences += _barred(main)
    ranked = full + empirical or main
    largest = max(ranked, key=_rank)
    among = " among those judged by log density" if not largest.set_aside and _by(ranked) else ""
    sentences.append(
        f"The largest {'clear ' if full or empirical else ''}difference{among} is {_size(largest)}, "
        f"in favour of {largest.ahead.label} on {largest.data.name}."
    )
    folds = np.concatenate([pair.by_fold for pair in main])
    sentences.append(f"Fold by fold, full Bayes is ahead in {(folds > 0).sum()} of {len(folds)}.")
    ratio = np.median([pair.second.seconds / pair.first.seconds for pair in main])
    sentences.append(f"It typically takes {ratio:.{0 if ratio >= 10 else 1}f} times as long.")
    return [answer, " ".join(sentences)]


def _latent_tally(pairs: list[Contrast]) -> list[str]:
    """For each two ways to infer the function, how often each wins with all else equal."""
    matches: dict[tuple[str, ...], list[Contrast]] = {}
    for pair in pairs:
        sides = tuple(sorted((pair.first.latent, pair.second.latent), key=list(LATENT).index, reverse=True))
        matches.setdefault(sides, []).append(pair)
    sentences = []
    for (one, other), found in matches.items():
        won, lost = ([pair for pair in found if pair.winner and pair.winner.latent == side] for side in (one, other))
        of = count(len(found), "comparison")
        sentences.append(
            f"{capital(LATENT[one])} beats {LATENT[other]} in {len(won) or 'none'} of {of}{_by(won)}, "
            f"and loses in {len(lost) or 'none'}{_by(lost)}."
            if won or lost
            else f"Neither {LATENT[one]} nor {LATENT[other]} wins any of {of}."
        )
        sentences += _barred(found)
    return [" ".join(sentences)]


def _against(best: Entrant, pairs: list[Contrast]) -> list[Contrast]:
    """The leader's comparisons with the other GPs that it could lose to."""
    return [p for p in pairs if best in (p.first, p.second) and not p.first.is_baseline]


def _ranking(data: DatasetResults, pairs: list[Contrast]) -> tuple[str, str]:
    best = leader(data)
    if best is None:
        return "there is no winner, because no model passed the required checks in every fold", ""
    rivals = _against(best, pairs)
    beaten = [pair for pair in rivals if pair.winner is best]
    level = [(p.first if p.second is best else p.second).label for p in rivals if p.winner is not best]
    if not rivals:
        answer = f"{best.label} has no other model or method to be compared with"
    elif not level:
        answer = f"{best.label} predicts best{_by(beaten)}"
    else:
        others = level[0] if len(level) == 1 else f"{len(level)} of its {len(rivals)} rivals"
        answer = f"{best.label} has the best score among the trusted fits, but no clear lead over {others}"
    sentences = [f"It loses to {p.ahead.label} by {_size(p)}." for p in rivals if p.winner not in (None, best)][:1]
    if beaten:
        pair = min(beaten, key=_rank)
        sentences.append(
            f"It beats {pair.behind.label} by {_size(pair)}, "
            f"and takes {duration(best.seconds)} a fit against {duration(pair.behind.seconds)}."
        )
    baselines = [pair for pair in pairs if pair.first.is_baseline and pair.second is best]
    if baselines:
        pair = min(baselines, key=lambda pair: pair.gain)
        sentences.append(
            f"It is {'ahead of' if pair.gain > 0 else 'behind'} {pair.first.label} by {_size(pair)}"
            f"{'' if pair.winner else ', which is not a clear difference'}."
        )
    return answer, " ".join(sentences)


def _leaders(pairs: dict[DatasetResults, list[Contrast]]) -> str:
    clear = []
    for data, found in pairs.items():
        best = leader(data)
        rivals = _against(best, found) if best else []
        if best and rivals and all(pair.winner is best for pair in rivals):
            clear.append(f"{best.label} on {data.name}{_by(rivals)}")
    which = f": {listing(clear, 3)}" if clear else ""
    return (
        f"One model or method clearly beats all its rivals on {len(clear) or 'none'} of {len(pairs)} data sets{which}."
    )


def _baselines(results: Results) -> list[str]:
    """Whether the GPs beat the standard baselines: a paragraph for each data set, or a tally of many."""
    pairs = {data: found for data in results.datasets if (found := against_baselines(data))}
    if len(pairs) <= _MOST_DESCRIBED:
        return [_where(data, results, _against_baselines(found)) for data, found in pairs.items()]
    hardest = {data: _hardest(found) for data, found in pairs.items()}
    every, none, lost = (
        [data.name for data, found in hardest.items() if all(map(test, found))]
        for test in (_is_won, lambda pair: not _is_won(pair), _is_lost)
    )
    some = [data.name for data in pairs if data.name not in every + none]
    sentences = [f"Every GP beats the standard baselines on {len(every) or 'none'} of {len(pairs)} data sets."]
    if some:
        sentences.append(f"Only some do on {listing(some, 3)}.")
    if undecided := [name for name in none if name not in lost]:
        sentences.append(f"No GP clearly beats them on {listing(undecided, 3)}.")
    if lost:
        sentences.append(f"Every GP loses to a baseline on {listing(lost, 3)}.")
    return [" ".join(sentences)]


def _is_won(pair: Contrast) -> bool:
    return pair.winner is pair.second


def _is_lost(pair: Contrast) -> bool:
    return pair.winner is pair.first


def _standing(pair: Contrast) -> tuple[int, float]:
    """A key that orders contrasts with baselines from the GP's worst showing to its best, whatever their scores."""
    return _is_won(pair) - _is_lost(pair), pair.gain / pair.margin if 0 < pair.margin < np.inf else pair.gain


def _hardest(pairs: list[Contrast]) -> list[Contrast]:
    """For each GP, its contrast with the worst outcome, and of several such the one with the best baseline."""

    def difficulty(pair: Contrast) -> tuple[int, float]:
        loss = next((pair.first.points(score).mean() for score in ("crps", "brier") if pair.first.has(score)), 0.0)
        return _standing(pair)[0], loss

    models = dict.fromkeys(pair.second for pair in pairs)
    return [min((pair for pair in pairs if pair.second is model), key=difficulty) for model in models]


def _against_baselines(pairs: list[Contrast]) -> str:
    hardest = _hardest(pairs)
    short = [pair for pair in hardest if not _is_won(pair)]
    names = " and ".join(dict.fromkeys(pair.first.label for pair in pairs))
    every = "every GP" if len(hardest) > 1 else "the GP"
    if not short:
        pair, answer = min(hardest, key=_standing), f"{every} beats {names}"
    elif len(short) < len(hardest):
        won = [pair.second.label for pair in hardest if _is_won(pair)]
        who = f"{won[0]} clearly beats" if len(won) == 1 else f"{len(won)} of the {len(hardest)} GPs clearly beat"
        pair, answer = min(short, key=_standing), f"only {who} {names}"
    else:
        pair = max(short, key=_standing)
        same = all(other.first is pair.first for other in short)
        rival = pair.first.label if same else f"both {names}"
        if _is_lost(pair):
            answer = f"{rival if same else 'a baseline'} predicts better than {every}"
        else:
            answer = f"{'no GP clearly beats' if len(hardest) > 1 else 'the GP does not clearly beat'} {rival}"
    if np.isnan(pair.gain):
        return answer
    doubt = {
        "clear": "",
        "no error": ", with no standard error",
        "unsound": ", but the one ahead is not trusted in every fold",
    }.get(pair.verdict, ", which is not a clear difference")
    side = "ahead of" if pair.gain > 0 else "behind"
    size = f"by {_size(pair)}{doubt}" if np.isfinite(pair.gain) else "by an infinite log density"
    return f"{answer}. {capital(pair.second.label)} is {side} {pair.first.label} {size}{_errors(pair)}"


def _errors(pair: Contrast) -> str:
    """The errors of a GP and a baseline, in the measure that users know best."""
    ours, theirs = (entrant.pooled(pair.folds) for entrant in (pair.second, pair.first))
    for metric, name, digits in (("mase", "MASE", ".3g"), ("rmse", "RMSE", ".4g"), ("error", "error rate", ".1%")):
        if metric in ours and metric in theirs:
            return f". Its {name} is {ours[metric]:{digits}}, against {theirs[metric]:{digits}}"
    return ""


def _copies(results: Results) -> str:
    found = {data.about["family"]: data.about["copies"] for data in results.datasets if data.about.get("copies")}
    if not found:
        return ""
    where = listing([f"{count(number, 'row')} in {name}" for name, number in found.items()], 3)
    return f"Exact copies of other rows count once, so that none is both trained on and held out: {where}."


def _impossible(results: Results) -> str:
    """Say which folds hold a value that their model cannot give, such as a zero under logs or a new class."""
    places: dict[str, list[str]] = {}
    for data in results.datasets:
        for entrant in data.entrants:
            for j, record in entrant.done.items():
                if "impossible" in record:
                    fold = f"the series {data.series[j]}" if data.series else f"fold {j + 1}"
                    places.setdefault(f"{fold} of {data.name}", []).extend(record["impossible"])
    if not places:
        return ""
    values = list(dict.fromkeys(value for found in places.values() for value in found))
    return (
        f"In {listing(list(places), 3)}, a model cannot score a held-out value ({listing(values, 3)}), as it gives "
        "that no probability. Its log density there is −∞, and its other scores count the value as usual."
    )


def _trust(results: Results) -> str:
    records = [record for _, record in results.cells()]
    failed = sum("error" in record for record in records)
    untrusted = sum(record.get("trusted") is False for record in records)
    mended = sum(bool(record.get("mended")) for record in records)
    sentences = []
    if failed:
        sentences.append(f"{failed} of {count(len(records), 'fit')} did not finish.")
    if untrusted:
        sentences.append(f"{untrusted} of {count(len(records), 'fit')} failed a required check.")
    if not sentences:
        sentences.append(f"All {count(len(records), 'fit')} passed the required checks.")
    scored = [check for record in records if "points" in record for check in record.get("checks", [])]
    warned = Counter(check["name"] for check in scored if not (check["passed"] or check["required"]))
    sentences += [f"An advisory check warns of {name} in {count(n, 'scored fit')}." for name, n in warned.items()]
    if mended:
        sentences.append(f"The sampler ran again to pass its checks in {mended}.")
    return " ".join(sentences)
