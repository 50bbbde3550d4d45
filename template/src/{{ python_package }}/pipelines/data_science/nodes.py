"""Splitting, fitting and predicting."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split


def split_data(
    table: pd.DataFrame, options: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
    """Split the features and the price into rows to train on and rows to test on."""
    X_train, X_test, y_train, y_test = train_test_split(
        table[options["features"]],
        table["price"],
        test_size=options["test_size"],
        random_state=options["random_state"],
    )
    return X_train, X_test, y_train, y_test


def train_model(X_train: pd.DataFrame, y_train: pd.Series) -> BaseEstimator:
    """Fit the model of the price."""
    return LinearRegression().fit(X_train, y_train)


def predict_prices(
    regressor: BaseEstimator, X_test: pd.DataFrame, y_test: pd.Series
) -> pd.DataFrame:
    """Put the model's price beside the actual one, for each test row."""
    return pd.DataFrame({"actual": y_test, "predicted": regressor.predict(X_test)})
