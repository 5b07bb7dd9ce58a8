"""Write customers.csv: 400 made-up customers in four segments."""

from pathlib import Path

import numpy as np
import pandas as pd

# Customers, then the means of age, visits a year and basket value.
SEGMENTS = [(130, 26, 48, 22), (110, 41, 20, 95), (90, 67, 52, 40), (70, 58, 9, 170)]
SPREAD = (3.0, 2.5, 6.0)

rng = np.random.default_rng(0)
rows = np.vstack([rng.normal(means, SPREAD, (size, 3)) for size, *means in SEGMENTS])
age, visits, basket = rng.permutation(rows).T
customers = pd.DataFrame(
    {
        "customer_id": [f"C{number:04}" for number in range(1, len(rows) + 1)],
        "region": rng.choice(["north", "south", "east", "west"], len(rows)),
        "age": age.round().astype(int),
        "visits_per_year": visits.round().astype(int),
        "basket_value": basket.round(2),
    }
)
customers.to_csv(Path(__file__).with_name("customers.csv"), index=False)
