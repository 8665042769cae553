"""Results that print as labelled tables, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from .._typing import Floats


class Section(NamedTuple):
    title: str
    table: pd.DataFrame
    notes: tuple[str, ...] = ()


class Report(ABC):
    """Shows itself as titled tables with notes."""

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    def __repr__(self) -> str:
        blocks = []
        for title, table, notes in self._sections():
            lines = [title, table.to_string(float_format=_short_number)]
            blocks.append("\n".join(lines + [fill(note, 88) for note in notes]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        parts = []
        for title, table, notes in self._sections():
            parts.append(f"<p><strong>{escape(title)}</strong></p>")
            parts.append(table.to_html(float_format=_short_number, escape=True))
            parts.extend(f"<p><small>{escape(note)}</small></p>" for note in notes)
        # These classes stop notebooks from typesetting what lies between two dollar signs.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Estimates(Report):
    """Estimates with their standard errors, as floats if there is one and else as arrays.

    Attributes
    ----------
    estimate, std_error : float or ndarray of shape (n_estimates,)
    p_value : float or ndarray of shape (n_estimates,)
        Against a true value of 0, from Student's t.
    labels : list of str
        What each estimate is of.
    df : float or ndarray of shape (n_estimates,)
        The degrees of freedom.
    one_sided : bool
        Whether only positive values count as evidence in ``p_value``.
    """

    estimate: Any
    std_error: Any
    labels: list[str]
    df: Any
    title: str
    notes: tuple[str, ...] = ()
    one_sided: bool = False

    @property
    def terms(self) -> list[str]:
        """The labels, under their usual name for a regression."""
        return self.labels

    @property
    def p_value(self) -> Any:
        test = self._t_test()
        tail = test.dist.sf(test.tvalue, self.df) if self.one_sided else test.pvalue
        nothing_to_test = np.equal(self.estimate, 0) & np.equal(self.std_error, 0)
        return self._shaped(np.where(nothing_to_test, 1.0, tail))

    def adjusted_p_value(self, method: str = "holm") -> Any:
        """Return p-values that allow for testing all these estimates, such as many groups.

        ``method`` is any of :func:`statsmodels.stats.multitest.multipletests`. Holm's bounds the
        chance of any false finding; ``"fdr_bh"`` bounds their expected share.
        """
        from statsmodels.stats.multitest import multipletests

        return self._shaped(multipletests(np.atleast_1d(self.p_value), method=method)[1])

    def conf_int(self, *, level: float = 0.95) -> tuple[Any, Any]:
        """Return the two-sided confidence limits ``(low, high)``, each shaped like ``estimate``."""
        low, high = self._t_test().conf_int(_miss_rate(level)).T
        return self._shaped(low), self._shaped(high)

    def to_frame(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return a pandas table with a row for each estimate."""
        low, high = self.conf_int(level=level)
        columns = {"estimate": self.estimate, "std_error": self.std_error}
        columns |= {"ci_low": low, "ci_high": high, "p_value": self.p_value}
        return pd.DataFrame(columns, index=self.labels)

    def _t_test(self) -> Any:
        # statsmodels is slow to import, and fitting does not need it.
        from statsmodels.stats.contrast import ContrastResults

        estimate, std_error = np.atleast_1d(self.estimate, self.std_error)
        t = t_statistic(estimate, std_error)
        return ContrastResults(effect=estimate, sd=std_error, t=t, df_denom=self.df)

    def _shaped(self, values: Any) -> Any:
        return values if np.ndim(self.estimate) else values.item()

    def _sections(self) -> list[Section]:
        return [Section(self.title, self.to_frame(), self.notes)]


def float_if_single(values: Floats) -> Any:
    return values.item() if values.size == 1 else values


def t_statistic(estimate: Any, std_error: Any) -> Floats:
    """Return the ratio, with 0 for 0 / 0, which a constant ranking or prediction gives."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(estimate, 0), 0.0, np.divide(estimate, std_error))


def _miss_rate(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95; got {level!r}.")
    return 1 - level


def critical_value(level: float, df: Any) -> Any:
    return stdtrit(df, 1 - _miss_rate(level) / 2)


def cross_labels(outer: list[str], inner: list[str]) -> list[str]:
    """Name every pair, leaving out ``outer`` when there is only one."""
    if len(outer) == 1:
        return list(inner)
    return [f"{first}: {second}" for first in outer for second in inner]


def _short_number(value: float) -> str:
    return f"{value:.4g}"
