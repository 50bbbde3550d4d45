"""Cleaning and joining. A value that cannot be read stops the run; none is guessed."""

import pandas as pd

NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
FLAGS = {"t": True, "true": True, "yes": True, "f": False, "false": False, "no": False}


def preprocess_companies(companies: pd.DataFrame) -> pd.DataFrame:
    """Turn the companies' ratings and flags from text into values."""
    companies = _with_columns(companies, "id", "company_rating", "iata_approved")
    return companies.assign(
        id=_parse_number(companies["id"]),
        company_rating=_parse_percentage(companies["company_rating"]),
        iata_approved=_parse_flag(companies["iata_approved"]),
    )


def preprocess_reviews(reviews: pd.DataFrame) -> pd.DataFrame:
    """Make sure that the reviews' keys and ratings are numbers."""
    numbers = ["shuttle_id", "review_scores_rating"]
    reviews = _with_columns(reviews, *numbers)
    return reviews.assign(**{name: _parse_number(reviews[name]) for name in numbers})


def preprocess_shuttles(shuttles: pd.DataFrame) -> pd.DataFrame:
    """Turn the shuttles' prices and flags from text into values."""
    numbers = ["id", "company_id", "engines", "passenger_capacity", "crew"]
    flags = ["d_check_complete", "moon_clearance_complete"]
    shuttles = _with_columns(shuttles, "price", *numbers, *flags)
    return shuttles.assign(
        price=_parse_money(shuttles["price"]),
        **{name: _parse_number(shuttles[name]) for name in numbers},
        **{name: _parse_flag(shuttles[name]) for name in flags},
    )


def create_model_input_table(
    shuttles: pd.DataFrame, companies: pd.DataFrame, reviews: pd.DataFrame
) -> pd.DataFrame:
    """Join each shuttle to its reviews and its company, and keep the complete rows."""
    return (
        shuttles.rename(columns={"id": "shuttle_id"})
        .merge(reviews.dropna(), on="shuttle_id", validate="one_to_one")
        .merge(
            companies.dropna().rename(columns={"id": "company_id"}),
            on="company_id",
            validate="many_to_one",
        )
        .dropna()
    )


def _with_columns(table: pd.DataFrame, *required: str) -> pd.DataFrame:
    """Drop the empty rows and columns that spreadsheets leave, and check the header."""
    table = table.dropna(how="all").dropna(axis="columns", how="all")
    table = table.rename(columns=lambda name: "_".join(str(name).lower().split()))
    if missing := [name for name in required if name not in table]:
        raise ValueError(
            f"Found no data for the columns {missing}, only for {list(table)}. Check "
            "the file, or set load_args (sep, skiprows, sheet_name) in the catalog."
        )
    return table


def _as_text(column: pd.Series, pattern: str, example: str) -> "pd.Series[str]":
    """Return the cells as text, provided that each is empty or matches `pattern`."""
    text = column.astype("string").str.strip().str.lower()
    text = text.mask(text == "")
    unreadable = column[~text.str.fullmatch(pattern).fillna(True)]
    if not unreadable.empty:
        raise ValueError(
            f"Cannot read '{unreadable.iloc[0]}' in column {column.name}, "
            f"row {unreadable.index[0] + 2}. Write it like {example}."
        )
    return text


def _parse_number(column: pd.Series) -> pd.Series:
    return pd.to_numeric(_as_text(column, NUMBER, "12 or 12.5"))


def _parse_percentage(column: pd.Series) -> pd.Series:
    text = _as_text(column, NUMBER + " ?%", "90%")
    return text.str.rstrip(" %").astype("Float64") / 100


def _parse_money(column: pd.Series) -> pd.Series:
    text = _as_text(column, r"\$?(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d\d?)?", "$1,715.50")
    return text.str.replace("[$,]", "", regex=True).astype("Float64")


def _parse_flag(column: pd.Series) -> pd.Series:
    return _as_text(column, "|".join(FLAGS), "t or f").map(FLAGS).astype("boolean")
