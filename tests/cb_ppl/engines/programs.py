"""Models and guides for either back end, each with the exact value of its objective."""

from typing import NamedTuple

import numpy as np
from scipy import special

OFFSETS = np.array([0, 0.03, 0.06, 0.09])
"""Each value gets a parameter of its own, so that a wrong broadcast shows."""
FEW = 4


class Program(NamedTuple):
    model: object
    guide: object
    params: dict
    data: tuple = ()
    """Arguments for both, of the shapes that they will be given."""


def tiled(b, values, count):
    values = np.asarray(values)
    return b.array(np.concatenate([values] * (count // len(values))))


def differences(f, at, step=1e-5):
    """The gradient of f(**at) by central differences, in float64."""
    gradient = {}
    for name, value in at.items():
        value = np.asarray(value, float)
        steps = step * np.eye(value.size).reshape(-1, *value.shape)
        rises = [f(**at | {name: value + h}) - f(**at | {name: value - h}) for h in steps]
        gradient[name] = np.reshape(rises, value.shape) / (2 * step)
    return gradient


def log_likelihood(case, p, values):
    """The mean over four values, each at its offset."""
    pairs = zip(OFFSETS, np.asarray(values, float), strict=True)
    return np.mean([case.exact(p + offset, x[None]) for offset, x in pairs])


def assert_close(found, exact):
    """Of means over values, in float32."""
    np.testing.assert_allclose(found, exact, rtol=2e-5, atol=2e-5)


class Switched(NamedTuple):
    """The distribution's parameter is w[z], for a coin z.

    As the `likelihood`, it scores data, and w is learned. As a `latent`, its guide is a point mass,
    whose place is learned instead of w where it can move. With `coin`, z is a site whose guide has
    the logit q. That draw is forced, so that weighting its two outcomes gives an exact expectation.
    """

    case: object
    role: str
    count: int
    coin: bool

    @property
    def moves(self):
        is_discrete = self.case.on_levels or self.case.measure.points.dtype.kind == "i"
        return self.role == "latent" and not is_discrete

    @property
    def params(self):
        learned = {"v": [0.1, 0.2, 0.3, 0.4]} if self.moves else {"w": self.case.parameters[1:]}
        return learned | ({"q": 0.4} if self.coin else {})

    def places(self, v, convert=np.asarray):
        """Each value has gone a share v of the way to the next, and so stays in the support."""
        values = np.array(self.case.values, float)
        ways = np.roll(values, -1, axis=0) - values
        return convert(values) + convert(ways) * (v if values.ndim == 1 else v[:, None])

    def program(self, b, enumerated):
        ppl, case, count = b.ppl, self.case, self.count
        rows = count // FEW, *np.shape(case.values)
        infer = {"enumerate": "parallel"} if enumerated else {}

        def model(x, side):
            z = ppl.sample("z", b.stock.Bernoulli(probs=0.5)) if self.coin else side[0]
            # A site that cancels out, and gives the parameter the axis of an engine's particles.
            z = z + 0 * ppl.sample("noise", b.stock.Normal(0.0, 1.0))
            w = b.param("w", self.params) if "w" in self.params else b.array(case.parameters[1:])
            p = w[0] + z * (w[1] - w[0]) + tiled(b, OFFSETS, count)
            with ppl.plate("values", count, dim=-1):
                ppl.sample("x", case.make(b, p), obs=x if self.role == "likelihood" else None)

        def guide(x, side):
            if self.coin:
                ppl.sample("z", b.forced_coin(b.param("q", self.params), side[0]), infer=infer)
            ppl.sample("noise", b.stock.Normal(0.0, 1.0))
            if self.role == "latent":
                v = b.param("v", self.params) if self.moves else b.array(np.zeros(FEW))
                places = self.places(v, b.array) + b.array(np.zeros(rows))
                places = places.reshape(count, *rows[2:])
                with ppl.plate("values", count, dim=-1):
                    ppl.sample("x", b.stock.Delta(places, event_dim=places.ndim - 1))

        return Program(model, guide, self.params, (tiled(b, case.values, count), b.array([0])))

    def chances(self, q=None):
        return special.expit([-q, q]) if self.coin else np.array([0.0, 1.0])

    def exact(self, q=None, w=None, v=None):
        """The ELBO over the number of values."""
        w = self.case.parameters[1:] if w is None else w
        values = self.case.values if v is None else self.places(np.array(v))
        fit = self.chances(q) @ [log_likelihood(self.case, p, values) for p in w]
        divergence = special.rel_entr(self.chances(q), 0.5).sum() if self.coin else 0
        return fit - divergence / self.count


class Guided(NamedTuple):
    """The distribution is the guide, at a, and the prior, at c, of values that a factor rewards."""

    case: object
    count: int
    particles: int = 1
    """With 2, the objective is the importance-weighted bound."""

    @property
    def params(self):
        return {"a": self.case.parameters[2], "c": self.case.parameters[1]}

    def score(self, p, x, step=1e-5):
        return (self.case.exact(p + step, x) - self.case.exact(p - step, x)) / (2 * step)

    def reward(self, x):
        """The parabola nearest to minus the guide's score, which gives the clearest gradient."""
        masses, points = self._with_mass()
        score = self.score(self.params["a"], points)
        if points.ndim > 1:
            x, points = x[..., 0], points[:, 0]
        standard = score / (masses @ score**2) ** 0.5
        square, slope, constant = np.polyfit(points, -standard, 2, w=masses**0.5).tolist()
        return (square * x + slope) * x + constant

    def _with_mass(self):
        masses = self.masses(self.params["a"])
        return masses[masses > 1e-12], self.case.measure.points[masses > 1e-12]

    def masses(self, p):
        points, weights = self.case.measure
        return weights * np.exp(self.case.exact(p, points))

    def program(self, b, shared=False):
        """Each value has a copy of the parameter, unless the plate is to expand a `shared` one."""

        def site(name):
            p = b.param(name, self.params) + b.array(0 if shared else np.zeros(self.count))
            return b.ppl.sample("x", self.case.make(b, p))

        def model():
            with b.ppl.plate("values", self.count, dim=-1):
                b.ppl.factor("reward", self.reward(site("c")))

        def guide():
            with b.ppl.plate("values", self.count, dim=-1):
                site("a")

        return Program(model, guide, self.params)

    def _terms(self, a, c):
        """The guide's masses, and the log weights, at the points that have mass."""
        (masses, points), exact = self._with_mass(), self.case.exact
        masses = masses * np.exp(exact(a, points) - exact(self.params["a"], points))
        return masses, exact(c, points) + self.reward(points) - exact(a, points), points

    def exact(self, a, c):
        masses, log_weights, _ = self._terms(a, c)
        if self.particles == 1:
            return masses @ log_weights
        return masses @ np.logaddexp.outer(log_weights, log_weights) @ masses - np.log(2)

    def spreads(self, through_log_q=False):
        """The sd of one value's estimate of the objective, and of its gradient by the score.

        An estimate that also differentiates −log q itself subtracts the score, whose mean is 0.
        """
        masses, log_weights, points = self._terms(**self.params)
        scores = {name: self.score(p, points) for name, p in self.params.items()}

        def sd(x):
            return (masses @ (x - masses @ x) ** 2) ** 0.5

        return sd(log_weights), {
            "a": sd(scores["a"] * (log_weights - through_log_q)),
            "c": sd(scores["c"]),
        }
