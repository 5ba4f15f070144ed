"""One diagnostic of a fit, with its threshold and what to try if it fails."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """One diagnostic. A fit that fails a required one is not trusted; the others only warn."""

    name: str
    value: float
    threshold: float
    passed: bool
    required: bool
    advice: str

    @property
    def warning(self) -> str:
        """The sentence that reports a failure, with as many digits as tell the value from the threshold."""
        digits = next((d for d in range(4, 17) if f"{self.value:.{d}g}" != f"{self.threshold:.{d}g}"), 4)
        return f"Failed check, {self.name}: {self.value:.{digits}g} against {self.threshold:.{digits}g}. {self.advice}"


def at_most(name: str, value: float, threshold: float, advice: str, required: bool = True) -> Check:
    return Check(name, float(value), float(threshold), bool(value <= threshold), required, advice)


def at_least(name: str, value: float, threshold: float, advice: str, required: bool = True) -> Check:
    return Check(name, float(value), float(threshold), bool(value >= threshold), required, advice)
