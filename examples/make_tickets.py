"""Write tickets.csv: 300 made-up support tickets on four topics."""

from pathlib import Path

import numpy as np
import pandas as pd

# Each topic's subject, and its words from the commonest to the rarest.
TOPICS = {
    "delivery": "parcel courier tracking address depot van doorstep postcode driver box",
    "invoice": "refund charge card receipt tax bank total discount statement currency",
    "login": "password account code email reset username browser link session token",
    "battery": "charger cable screen button adapter plug light speaker case socket",
}
OPENINGS = ["Problem with the", "Question about my", "Please help with the", "Trouble with our"]
ENDINGS = ["", " Thanks.", " This is urgent.", " Second time this week.", " Any news?"]

rng = np.random.default_rng(0)
odds = 1 / np.arange(2, 12)
texts = []
for subject in rng.choice(list(TOPICS), 300, p=[0.35, 0.3, 0.2, 0.15]):
    a, b, c, d = rng.choice(TOPICS[subject].split(), 4, replace=False, p=odds / odds.sum())
    texts.append(f"{rng.choice(OPENINGS)} {subject}: {a}, {b}, {c} and {d}.{rng.choice(ENDINGS)}")
tickets = pd.DataFrame({"ticket_id": [f"T{i:03}" for i in range(1, len(texts) + 1)], "text": texts})
tickets.to_csv(Path(__file__).with_name("tickets.csv"), index=False)
