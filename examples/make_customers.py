"""Write customers.csv: 400 made-up customers in four segments, as untidy as a real export."""

from pathlib import Path

import numpy as np
import pandas as pd

PLANS = ["free", "family", "senior", "business"]
# Customers, then the usual age, visits a year and basket value. Each has its likeliest plan.
SEGMENTS = np.array([(130, 26, 48, 22), (110, 41, 20, 95), (90, 67, 52, 45), (70, 58, 8, 900)])

rng = np.random.default_rng(0)
segment = rng.permutation(np.repeat(np.arange(len(SEGMENTS)), SEGMENTS[:, 0]))
n, (age, visits, basket) = len(segment), SEGMENTS[segment, 1:].T
plan = np.where(rng.random(n) < 0.7, segment, rng.integers(len(PLANS), size=n))
customers = pd.DataFrame(
    {
        "customer_id": [f"C{number:04}" for number in range(1, n + 1)],
        "signed_up": np.datetime64("2021-01-01") + rng.integers(4 * 365, size=n),
        "region": rng.choice(["north", "south", "east", "west"], n),
        "plan": np.take(PLANS, plan),
        "age": pd.array(rng.normal(age, 3).round(), "Int64"),
        "visits_per_year": rng.normal(visits, 2.5).round().clip(1).astype(int),
        "basket_value": (basket * rng.lognormal(0, 0.3, n)).round(2),
    }
)
for column, share in {"age": 0.04, "basket_value": 0.02, "plan": 0.05}.items():
    customers[column] = customers[column].mask(rng.random(n) < share)
customers.to_csv(Path(__file__).with_name("customers.csv"), index=False)
