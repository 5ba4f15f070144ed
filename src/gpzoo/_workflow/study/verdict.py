"""What a study found, in plain words."""

from collections import Counter

import numpy as np

from gpzoo._core.errors import listing
from gpzoo._workflow.study.comparison import CAP, SCORES, SMALLEST_ELPD, Contrast, contrasts, leader
from gpzoo._workflow.study.results import LATENT, DatasetResults, Entrant, Results

# Past this many, data sets are counted and not described, so that the finding stays short.
_MOST_DESCRIBED = 2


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
    return [paragraph for paragraph in [*paragraphs, _trust(results)] if paragraph]


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plus_minus(value: float, error: float) -> str:
    """A value to the precision that two digits of its standard error allow."""
    if not (np.isfinite(error) and error > 0):
        return f"{value:.3g}"
    decimals = max(0, 1 - int(np.floor(np.log10(error))))
    plain = decimals <= 6 and error < 1e5
    return f"{value:.{decimals}f} ± {error:.{decimals}f}" if plain else f"{value:.2g} ± {error:.2g}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def _where(data: DatasetResults, results: Results, clause: str) -> str:
    return f"On {data.name}, {clause}." if len(results.datasets) > 1 else f"{capital(clause)}."


def _answer(pair: Contrast) -> str:
    if pair.verdict == "clear":
        return f"{pair.ahead.label} predicts better than {pair.behind.label}"
    if pair.verdict == "unsound":
        return f"neither wins: {pair.ahead.label} scores better than {pair.behind.label}, but cannot be trusted"
    return f"the data cannot tell whether {pair.first.label} or {pair.second.label} predicts better"


def _size(pair: Contrast) -> str:
    amount = plus_minus(abs(pair.gain), pair.error)
    return f"{amount} nats a row" if pair.score == "log_density" else f"{amount} in {SCORES[pair.score]}"


def _capped(pair: Contrast) -> str:
    """What makes a lead clear whose own standard error does not."""
    if pair.verdict != "clear" or abs(pair.gain) > pair.margin:
        return ""
    return f" A few rows dominate that, but the lead is clear when no row counts for more than {CAP:g} nats."


def _evidence(pair: Contrast) -> str:
    total = f"{abs(pair.gain) * pair.rows:.1f} in all, " if pair.score == "log_density" else ""
    measure = " in log predictive density" if pair.score == "log_density" else ""
    obstacle = {
        "clear": _capped(pair),
        "no error": " There is no standard error: that takes two folds or more, and finite scores.",
        "noise": f" That is within the noise: the 95% interval reaches {pair.margin:.2g} either side.",
        "small": f" A total under {SMALLEST_ELPD:g} is too small to call.",
        "unsound": f" It is not trusted in {count(pair.ahead.unsound, 'fold')}, so it cannot win.",
    }[pair.verdict]
    if pair.behind.unsound:
        obstacle += f" {capital(pair.behind.label)} is not trusted in {count(pair.behind.unsound, 'fold')}."
    return (
        f"{capital(pair.ahead.label)} is ahead{measure} by {_size(pair)} "
        f"({total}over {count(pair.rows, 'held-out row')} in {count(len(pair.by_fold), 'fold')}).{obstacle} "
        f"A fit takes {duration(pair.ahead.seconds)}, against {duration(pair.behind.seconds)} for {pair.behind.label}."
        f"{_coverage(pair)}"
    )


def _coverage(pair: Contrast) -> str:
    if not (pair.ahead.has("covered") and pair.behind.has("covered")):
        return ""
    ahead, behind = (entrant.points("covered").mean() for entrant in (pair.ahead, pair.behind))
    return f" Their 95% intervals hold {ahead:.0%} and {behind:.0%} of those rows."


def _tally(main: list[Contrast]) -> list[str]:
    full = [pair for pair in main if pair.winner is pair.second]
    empirical = [pair for pair in main if pair.winner is pair.first]
    barred = sum(pair.verdict == "unsound" for pair in main)
    undecided = len(main) - len(full) - len(empirical) - barred
    if full or empirical:
        answer = (
            f"Full Bayes predicts better in {len(full) or 'none'} of {len(main)} comparisons, "
            f"and empirical Bayes in {len(empirical) or 'none'}."
        )
    else:
        answer = f"Neither empirical nor full Bayes predicts clearly better in any of {len(main)} comparisons."
    sentences = [f"In {undecided} the data cannot tell."] if 0 < undecided < len(main) else []
    if barred:
        sentences.append(f"In {barred} the better score comes from fits that cannot be trusted, so neither wins.")
    largest = max(full + empirical or main, key=lambda pair: np.nan_to_num(abs(pair.gain)))
    sentences.append(
        f"The largest {'clear ' if full or empirical else ''}difference is {_size(largest)}, "
        f"in favour of {largest.ahead.label} on {largest.data.name}.{_capped(largest)}"
    )
    folds = np.concatenate([pair.by_fold for pair in main])
    sentences.append(f"Fold by fold, full Bayes is ahead in {(folds > 0).sum()} of {len(folds)}.")
    ratio = np.median([pair.second.seconds / pair.first.seconds for pair in main])
    sentences.append(f"It typically takes {ratio:.{0 if ratio >= 10 else 1}f} times as long.")
    return [answer, " ".join(sentences)]


def _latent_tally(pairs: list[Contrast]) -> list[str]:
    """For each two ways to infer the function, how often each wins with all else equal."""
    wins: dict[tuple[str, ...], list[str | None]] = {}
    for pair in pairs:
        sides = tuple(sorted((pair.first.latent, pair.second.latent), key=list(LATENT).index, reverse=True))
        wins.setdefault(sides, []).append(pair.winner.latent if pair.winner else None)
    sentences = []
    for (one, other), winners in wins.items():
        won, lost, of = winners.count(one), winners.count(other), count(len(winners), "comparison")
        sentences.append(
            f"{capital(LATENT[one])} beats {LATENT[other]} in {won or 'none'} of {of}, and loses in {lost or 'none'}."
            if won or lost
            else f"Neither {LATENT[one]} nor {LATENT[other]} wins any of {of}."
        )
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
        answer = f"{best.label} predicts best"
    else:
        others = level[0] if len(level) == 1 else f"{len(level)} of its {len(rivals)} rivals"
        answer = f"{best.label} has the best score among the trusted fits, but no clear lead over {others}"
    sentences = []
    if beaten:
        pair = min(beaten, key=lambda pair: abs(pair.gain))
        sentences.append(
            f"It beats {pair.behind.label} by {_size(pair)}, "
            f"and takes {duration(best.seconds)} a fit against {duration(pair.behind.seconds)}.{_capped(pair)}"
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
            clear.append(f"{best.label} on {data.name}")
    which = f": {listing(clear, 3)}" if clear else ""
    return (
        f"One model or method clearly beats all its rivals on {len(clear) or 'none'} of {len(pairs)} data sets{which}."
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
        sentences.append(f"The sampler ran again with stricter settings in {mended}.")
    return " ".join(sentences)
