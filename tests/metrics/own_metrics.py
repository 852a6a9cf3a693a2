"""Metrics as a user writes them."""

from math import inf

import numpy as np

import runscore as rs
from runscore.expressions import e, log, mean, p, term, variance, where, y


class Cost(rs.Metric):
    short: float = 3.0
    over: float = 1.0
    bounds = (0, inf)

    def formula(self):
        return mean(where(e > 0, self.short * e, -self.over * e))


class LogSpread(rs.Metric):
    def formula(self):
        return variance(log(y / p)) ** 0.5

    def domain(self):
        return [y > 0, p > 0]


class Cauchy(rs.Metric):
    scale: float = 1.0

    def formula(self):
        return mean(term(lambda y, p: np.log1p(((y - p) / self.scale) ** 2)))


OWN = [Cost(short=2), LogSpread(), Cauchy(2)]
