"""The objective F = L + alpha G - R as a sum of squares, and its maximisation by Gauss-Newton."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import Basis
from glandfit.medial.figure import Figure
from glandfit.medial.jets import Jet
from glandfit.medial.legality import Barrier
from glandfit.medial.stages import Stage
from glandfit.medial.targets import Edges, Target


@dataclass(frozen=True, eq=False)
class State:
    parameters: Array
    figure: Figure
    handles: Jet
    boundary: Array
    penalties: Jet
    """The residuals of every term but the image match."""

    def cost(self, edges: Edges) -> float:
        return float((edges.residuals(self.boundary) ** 2).sum() + (self.penalties.value**2).sum())


@dataclass(frozen=True, eq=False)
class Objective:
    target: Target
    stage: Stage
    basis: Basis
    width: float
    """The standard deviation of the image match's kernel, in millimetres."""
    barrier: Barrier

    def at(self, parameters: Array) -> State:
        atoms, lattice = self.stage.atoms(parameters), self.basis.lattice
        handles = self.basis.handles(atoms)
        terms = self.stage.penalties(parameters, atoms, handles)
        penalties = Jet.joined([*terms, self.barrier.residuals(handles)])
        boundary = self.basis.boundary @ handles.value
        return State(parameters, atoms.figure(lattice), handles, boundary, penalties)

    def edges(self, state: State) -> Edges:
        return self.target.edges(state.boundary, *self.basis.normals(state.boundary), self.width)

    def residuals(self, state: State, edges: Edges) -> Jet:
        """Of all the terms, with the image match taken as the distances to `edges`."""
        pull = (np.sqrt(edges.weights)[:, None] * edges.normals).astype(np.float32)
        weights, slope = self.basis.single[edges.nodes], state.handles.slope
        moves = (weights @ slope.reshape(len(slope), -1)).reshape(len(pull), 3, -1)
        match = Jet(edges.residuals(state.boundary), np.einsum("ni,nik->nk", pull, moves))
        return Jet.joined([match, state.penalties])


Optimiser = Callable[[Objective, Array, float], State]
"""From an objective, first parameters and the least gain worth a step, to where it stopped."""


def gauss_newton(objective: Objective, parameters: Array, tolerance: float) -> State:
    """Find the edges, take one damped step toward them, and repeat while that gains enough."""
    state, damping = objective.at(parameters), 0.1
    for _ in range(30):
        edges = objective.edges(state)
        residuals, cost = objective.residuals(state, edges), state.cost(edges)
        hessian = (residuals.slope.T @ residuals.slope).astype(float)
        gradient = residuals.value.astype(np.float32) @ residuals.slope
        scales = np.eye(len(gradient)) * (0.5 * hessian.diagonal().mean() + 1e-9)
        for _ in range(6):
            step = np.linalg.solve(hessian + damping * scales, -gradient)
            trial = objective.at(state.parameters + step)
            gain = cost - trial.cost(edges)
            if gain > 0:
                break
            damping *= 6
        else:
            break
        # Nielsen's rule: damp less only as far as the step gained what it promised.
        promised = -step @ (2 * gradient + hessian @ step)
        state = trial
        damping *= max(1 / 4, 1 - (2 * gain / promised - 1) ** 3)
        if gain < tolerance:
            break
    return state
