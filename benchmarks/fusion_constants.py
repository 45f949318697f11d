"""Choosing the constants of `glandfit.fusion` on pairs with landmarks. `fusion_outside.py` runs it.

About a fit, the contours' residuals and the landmarks' places are linear in the parameters, and so
jointly normal. `priors.CLINICAL` maximises the probability of the landmarks given the contours,
held near `START`. `orientation.WEIGHTS` are a logistic regression over the 24 ways to name
the axes, and `uncertainty.ALLOWANCES_MM` a quantile regression.
"""

import numpy as np
import torch

from glandfit.fusion.priors import CLEAN, Normal, Priors

MOTIONS = [name for name in CLEAN.motion if name != "landmarks"]
TERMS = list(CLEAN.contour)
MEANS = ["pitch", "flattening", "size", "base"]
"""The other means stay at zero."""
START = Priors(CLEAN.motion, {**CLEAN.contour, "grain": Normal(0, 1.5)})
"""For the fit about which all is linear. It owes nothing to any landmark."""
SHRINKAGE = 0.6
"""Of the means, which are one centre's habits, and are swollen by errors in its landmarks."""
POINTS, MOST_LANDMARKS = 80, 5


def linearised(found, landmarks):
    """One pair's arrays, with a fixed number of its points."""
    problem, state = found.problem, found.state
    residuals, jacobian, counted = problem.distances(state)
    kept = np.flatnonzero(counted)[np.linspace(0, counted.sum() - 1, POINTS).astype(int)]
    sizes = np.array([size[kept] for size, _ in problem.terms.values()])
    kernels = np.array([each[np.ix_(kept, kept)] for _, each in problem.terms.values()])
    kernels[TERMS.index("grain")] *= POINTS / counted.sum()
    rows = found.derivatives(landmarks[0])
    places = landmarks[1] - found(landmarks[0]) + rows @ state.parameters
    spare = MOST_LANDMARKS - len(rows)
    return {
        "families": np.array([problem.source.families == name for name in MOTIONS]),
        "contour_rows": jacobian[kept] / state.contour,
        "contour": (jacobian @ state.parameters - residuals)[kept] / state.contour,
        "sizes": sizes,
        "kernels": kernels * sizes[:, None] * sizes[:, :, None],
        "rows": np.pad(rows, [(0, spare), (0, 0), (0, 0)]),
        "places": np.pad(places, [(0, spare), (0, 0)]),
        "marked": np.arange(MOST_LANDMARKS) < len(rows),
    }


def clinical_priors(pairs):
    """The best constants for these linearised pairs."""
    data = {key: torch.tensor(np.array([each[key] for each in pairs])).float() for key in pairs[0]}
    names, member = MOTIONS + TERMS, data["families"][0]
    first = member * (member.cumsum(1) == 1)
    usual = torch.tensor([{**START.motion, **START.contour}[k].deviation or 0.5 for k in names])
    free = torch.tensor([name in MEANS for name in names]) * usual
    shifts, logs = (torch.zeros(len(names), requires_grad=True) for _ in range(2))
    # The landmarks' own errors along x, y and z: of the first two, and of the others.
    noise = torch.full((2, 3), 0.8, requires_grad=True)

    def loss():
        mean, variance, count = shifts * free, (logs.exp() * usual) ** 2, len(MOTIONS)
        prior_mean, prior = mean[:count] @ first, variance[:count] @ member + 1 - member.sum(0)
        errors = data["contour"] - mean[count:] @ data["sizes"] - data["contour_rows"] @ prior_mean
        contours, rows = data["contour_rows"], data["rows"].flatten(1, 2)
        covariance = torch.einsum("t,ptij->pij", variance[count:], data["kernels"])
        factor = torch.linalg.cholesky(covariance + (contours * prior) @ contours.mT)
        both = torch.cat([(contours * prior) @ rows.mT, errors[..., None]], 2)
        both = torch.linalg.solve_triangular(factor, both, upper=False)
        across, errors = both[..., :-1], both[..., -1:]
        misses = data["places"].flatten(1) - rows @ prior_mean - (across * errors).sum(1)
        spread = (rows**2 @ prior - (across**2).sum(1)).clip(0).view_as(data["places"])
        spread = spread + (2 * noise).exp()[[0, 0, 1, 1, 1]]
        # Student's t with five degrees of freedom: a few landmarks are plainly different places.
        each = 4 * torch.log1p((misses.view_as(spread) ** 2 / spread).sum(2) / 5)
        # Lesions lie inside the gland, so its inner landmarks count twice.
        each = (each + spread.log().sum(2) / 2) * data["marked"] * torch.tensor([1, 1, 2, 2, 2])
        return (each.sum() + (shifts**2).sum() + 8 * (logs**2).sum()) / len(pairs)

    _minimise(loss, [shifts, logs, noise], 15)
    values = zip((SHRINKAGE * shifts * free).tolist(), (logs.exp() * usual).tolist(), strict=True)
    found = {name: Normal(*each) for name, each in zip(names, values, strict=True)}
    motion = {name: found.get(name, each) for name, each in CLEAN.motion.items()}
    return Priors(motion, {name: found[name] for name in TERMS})


def axes_weights(evidence):
    """From each pair's `orientation.shape_evidence`, in its right axes."""
    evidence = torch.tensor(np.array(evidence))
    weights = torch.zeros(evidence.shape[2], dtype=float, requires_grad=True)
    _minimise(
        lambda: 0.3 * weights @ weights - (evidence @ weights).log_softmax(1)[:, 0].sum(),
        [weights],
        50,
    )
    return weights.detach().numpy()


def allowances(terms, errors):
    """From each landmark's `uncertainty.error_terms` and its error: the least pinball loss."""
    tried = np.stack(np.meshgrid(*[np.arange(0, 12, 0.1)] * 2), -1).reshape(-1, 2)
    misses = errors[:, None] - np.sqrt(terms[:, :1] + terms[:, 1:] @ tried.T**2)
    return tried[np.maximum(0.95 * misses, -0.05 * misses).sum(0).argmin()]


def _minimise(loss, variables, steps):
    optimiser = torch.optim.LBFGS(variables, max_iter=steps, line_search_fn="strong_wolfe")

    def evaluated():
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(evaluated)
