"""Choose between the raw and the standardised view of a table, and fit PCA, on a sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows

EMBEDDING_WIDTH = 64  # so many columns of like spread are an embedding, saved column by column
_EMBEDDING_SPREADS = 10
_SAME_SPREADS = 1.2
_TRIAL_ROWS = 1_000
_CLEARER, _FAINT = 1.2, 1.0  # a lead in clarity that chance does not give


def needs_sample(inputs: Mapping[str, int], scale: str, pca: int | None, metric: str) -> bool:
    """Whether `fit_preprocessing` has anything to fit."""
    return bool(inputs) and (bool(pca) or not _raw_because(inputs, scale, metric))


def fit_preprocessing(
    plain: Preprocessing,
    X: Array | None,
    weights: Array | None,
    scale: str = "auto",
    pca: int | None = None,
    metric: str = "euclidean",
    seed: int = 0,
) -> Preprocessing:
    """Add scaling and PCA to `plain`, from a sample `X` of the original rows."""
    reason = _raw_because(plain.inputs, scale, metric)
    plain = replace(plain, note=f"Columns keep their own units, {reason}.")
    if scale == "standard" and reason:
        plain = replace(plain, warnings=(f"not_scaled: {plain.note}",))
    if X is None:
        return plain
    mass = np.ones(len(X)) if weights is None or not weights.any() else weights
    X, mass = X[mass > 0].astype(np.float64, order="C"), mass[mass > 0]
    mean, spread = _moments(X, mass)
    scalar = np.repeat([width == 1 for width in plain.inputs.values()], [*plain.inputs.values()])
    standard = replace(
        plain,
        center=np.where(scalar, mean, 0.0),
        spread=np.where(scalar & (spread > 0), spread, 1.0),
        note="Columns were standardised, as --scale standard asks.",
    )
    if reason or scale == "standard":
        chosen = _reduced(plain if reason else standard, X, mass, pca, metric)
    elif likeness := _alike(spread, scalar):
        chosen = replace(plain, note=f"Columns keep their own units, since {likeness}.")
        chosen = _reduced(chosen, X, mass, pca, metric)
    else:
        raw, scaled = (_reduced(view, X, mass, pca, metric) for view in (plain, standard))
        chosen = _clearer(raw, scaled, X[sample_rows(len(X), _TRIAL_ROWS, seed)])
    if pca:
        chosen = replace(chosen, note=f"{chosen.note} PCA then kept {pca} component(s).")
    return chosen


def _raw_because(inputs: Mapping[str, int], scale: str, metric: str) -> str:
    """Why no scaling is to be done, or ""."""
    if scale == "none":
        return "since --scale is none"
    if min(inputs.values()) > 1:
        return "since embeddings are never standardised"
    if scale == "auto" and metric == "cosine":
        return "since centring would change the angles that the cosine metric compares"
    return "since there is only one" if scale == "auto" and len(inputs) == 1 else ""


def _moments(X: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Weighted means and standard deviations, in units where squares cannot overflow."""
    shifted = X - X[0]
    unit = np.abs(shifted).max(axis=0)
    shifted /= np.where(unit > 0, unit, 1.0)
    mean = np.average(shifted, axis=0, weights=mass)
    spread = np.sqrt(np.average((shifted - mean) ** 2, axis=0, weights=mass))
    return X[0] + mean * unit, spread * unit


def _alike(spread: Floats, scalar: Array) -> str:
    """Why there is nothing to compare, or ""."""
    spread = spread[spread > 0]
    if not scalar.all():
        return ""
    if not len(spread) or spread.max() <= _SAME_SPREADS * spread.min():
        return "their spreads are alike and standardising would give the same view"
    if len(spread) >= EMBEDDING_WIDTH and spread.max() <= _EMBEDDING_SPREADS * np.median(spread):
        return "they look like an embedding"
    return ""


def _reduced(
    view: Preprocessing, X: Floats, mass: Floats, pca: int | None, metric: str
) -> Preprocessing:
    """The view, followed by its first `pca` principal components."""
    if not pca:
        return view
    if pca > X.shape[1]:
        raise InputError(f"--pca is {pca}, but there are only {X.shape[1]} feature columns.")
    if metric != "cosine":  # angles are measured at the origin, so there it must stay
        view = replace(view, center=_moments(X, mass)[0])
    rows = view.transform(X)
    lengths = np.linalg.norm(rows, axis=1) if metric == "cosine" else np.ones(len(rows))
    rows = rows * (np.sqrt(mass) / np.where(lengths > 0, lengths, 1.0))[:, None]
    axes = np.linalg.eigh(rows.T @ rows)[1].T[::-1][:pca]
    signs = np.sign(axes[np.arange(pca), np.abs(axes).argmax(axis=1)])
    return replace(view, components=axes * signs[:, None])


def _clearer(raw: Preprocessing, standard: Preprocessing, X: Floats) -> Preprocessing:
    """The raw view, unless the standardised one shows clearly more structure."""
    from prefect_kscout.validity.rule import clarity

    (raw_count, raw_strength), (count, strength) = (
        clarity(view.transform(X).astype(np.float64)) for view in (raw, standard)
    )
    wins = strength > _CLEARER * raw_strength + _FAINT
    done = "were standardised" if wins else "keep their own units"
    note = (
        f"Columns {done}: on a sample of {len(X):,} rows, the raw view gave "
        f"{_outcome(raw_count, raw_strength)} and the standardised view "
        f"{_outcome(count, strength)}. --scale {'none' if wins else 'standard'} takes the other."
    )
    warnings = (
        (f"{'scaled' if wins else 'not_scaled'}: {note}",) if wins or count != raw_count else ()
    )
    return replace(standard if wins else raw, note=note, warnings=warnings)


def _outcome(count: int, strength: float) -> str:
    return f"{count} clusters (clarity {strength:.1f})" if count > 1 else "no clusters"
