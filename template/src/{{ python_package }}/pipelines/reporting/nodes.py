"""Scoring and plotting."""

import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import mean_absolute_error, r2_score


def evaluate_model(predictions: pd.DataFrame) -> dict[str, float]:
    """Return R² and the mean absolute error, in dollars."""
    actual, predicted = predictions["actual"], predictions["predicted"]
    return {
        "r2": float(r2_score(actual, predicted)),
        "mae": float(mean_absolute_error(actual, predicted)),
    }


def plot_prices(predictions: pd.DataFrame) -> Figure:
    """Plot predicted against actual prices. A perfect model stays on the line."""
    # Unlike pyplot, a bare Figure needs no screen and is safe in any runner.
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    axes.scatter(predictions["actual"], predictions["predicted"], s=16, alpha=0.6)
    lowest = predictions["actual"].min()
    axes.axline((lowest, lowest), slope=1, color="grey", linestyle="--")
    axes.set(title="Shuttle prices", xlabel="Actual ($)", ylabel="Predicted ($)")
    return figure
