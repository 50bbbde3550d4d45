"""Write the example's made-up raw data: `python tools/sample_data.py [FOLDER]`.

The files have the names, columns and spellings of Kedro's tutorial data, so that either
set runs through the same pipeline.
"""

import sys
from pathlib import Path
from random import Random

import pandas as pd

SEED = 1969
COMPANIES = 60
SHUTTLES = 500
RAW_FOLDER = Path(__file__).resolve().parents[1] / "template" / "data" / "01_raw"

PLACES = ["Brazil", "Côte d'Ivoire", "Iceland", "Japan", "Kenya", "New Zealand", "Peru"]
VENDORS = ["Apogee Works", "Kestrel Drives", "Lodestar Motors"]
ASPECTS = ["comfort", "amenities", "trip", "crew", "location", "price"]

Row = dict[str, object]


def _flag(value: bool) -> str:
    return "t" if value else "f"


def _company(random: Random, company_id: int) -> Row:
    rated = random.random() < 0.9
    return {
        "id": company_id,
        "company_rating": f"{random.randint(55, 100)}%" if rated else None,
        "company_location": random.choice(PLACES),
        "total_fleet_count": float(random.randint(1, 20)),
        "iata_approved": _flag(random.random() < 0.4),
    }


def _shuttle(random: Random, shuttle_id: int) -> Row:
    engines = random.randint(1, 4)
    seats = random.randint(2, 10)
    checked = random.random() < 0.6
    cleared = random.random() < 0.3
    # The price is not linear, which leaves room for a better model than the example's.
    price = 900 + 45 * engines * seats + 250 * checked
    price += 1800 * (cleared and seats > 6) + round(random.gauss(0, 220))
    return {
        "id": shuttle_id,
        "shuttle_location": random.choice(PLACES),
        "shuttle_type": f"Type {random.choice('KMR')}{random.randint(1, 4)}",
        "engine_type": random.choice(["Nuclear", "Plasma", "Quantum"]),
        "engine_vendor": random.choice(VENDORS),
        "engines": float(engines),
        "passenger_capacity": seats,
        "cancellation_policy": random.choice(["flexible", "moderate", "strict"]),
        "crew": float(1 + seats // 4) if random.random() < 0.98 else None,
        "d_check_complete": _flag(checked),
        "moon_clearance_complete": _flag(cleared),
        "price": f"${price:,.1f}",
        "company_id": random.randint(1, COMPANIES),
    }


def _review(random: Random, shuttle_id: int) -> Row:
    if random.random() < 0.1:
        return {"shuttle_id": shuttle_id, "number_of_reviews": 0}
    scores = {f"review_scores_{name}": random.randint(6, 10) for name in ASPECTS}
    count = random.randint(1, 120)
    return {
        "shuttle_id": shuttle_id,
        "review_scores_rating": round(10 * sum(scores.values()) / len(scores)),
        **scores,
        "number_of_reviews": count,
        "reviews_per_month": round(count / random.randint(6, 48), 2),
    }


def write_samples(folder: Path) -> None:
    """Write companies.csv, reviews.csv and shuttles.xlsx, the same each time."""
    random = Random(SEED)
    shuttle_ids = range(1001, 1001 + SHUTTLES)
    companies = pd.DataFrame(_company(random, n + 1) for n in range(COMPANIES))
    shuttles = pd.DataFrame(_shuttle(random, n) for n in shuttle_ids)
    reviews = pd.DataFrame(_review(random, n) for n in shuttle_ids)
    companies.to_csv(folder / "companies.csv", index=False, lineterminator="\n")
    reviews.to_csv(folder / "reviews.csv", index=False, lineterminator="\n")
    shuttles.to_excel(folder / "shuttles.xlsx", index=False)


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]) if len(sys.argv) > 1 else RAW_FOLDER)
