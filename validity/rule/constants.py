"""Every constant of the default rule. Evidence is in natural logarithms of odds."""

# --- The evidence

# Each term's weight for thin data (lines and sheets) and for thick data (many directions).
# benchmarks/tune_rule.py fits them.
WEIGHTS = {
    "walk": (10.0, 20.0),
    "silhouette": (0.0, 10.0),
    "misplaced": (15.0, 0.0),
    "balance": (3.0, 1.8),
    "persistence": (0.0, 9.0),
    "consensus": (0.0, 8.0),
    "cut": (3.0, 2.3),
    "leak": (2.5, 0.0),
    "link": (1.5, 3.0),
    "elbow": (2.2, 1.0),
    "valley": (3.0, 0.0),
}
# The local dimension at which both weights count equally.
THIN_DIMENSION = 3.3
# Steps of the short and the long random walk.
WALK_LENGTHS = 16, 64
# Boundaries that are cleaner than these are all alike.
CUT_FLOOR, LINK_FLOOR = 0.01, 0.03
# Likewise for leaks, in rows. In one column a boundary often crosses no edge by chance.
LEAK_FLOOR, LINE_LEAK_FLOOR = 0.1, 3.0
# A valley this many standard errors deep is real.
REAL_VALLEY = 3.5
# Adjusted Rand indices from which two labellings are the same clustering, or nearly so.
SAME, SIMILAR = 0.95, 0.85
# For a single algorithm, this share of a candidate's evidence is that of the best at its count.
COUNT_SHARE = 0.4

# --- One blob, or more

# The counts at which K-means on the data is compared with K-means on a reference blob.
BLOB_COUNTS = range(2, 13)
# References are drawn until they hold this many rows, within the limit. Fewer rows get none.
REFERENCE_ROWS, MOST_REFERENCES, FEWEST_ROWS = 3000, 6, 24
# What chance adds to the reference's short and long walk: a + b / sqrt(rows).
CHANCE_WALKS = (0.06, 0.6), (0.04, 0.3)
# What chance reaches, in standard errors, at all of a count's valleys and at any one valley.
CHANCE_VALLEYS = 4.0, 7.0
# Valleys must also be so much deeper than the reference's.
VALLEY_LEAD = 1.0
# Valleys this many times deeper than chance need no reference.
PLAIN_STRUCTURE = 2.0

# A view of a table gains up to this for deep valleys, and needs this lead over the first to be tried.
VIEW_VALLEYS, VIEW_LEAD = 0.1, 0.1

# --- The counts

# Counts to the usual one are always fitted, and a few more for those to be judged against.
USUAL_COUNT, GUARDS = 20, 2
# Larger ones grow by STEP, to one reach and then the next.
REACHES, STEP = (64, 170), 1.13

# --- The words

# Evidence within this of the best is close to it.
CLOSE = 3.0
# The least margin and the least expected agreement for each grade.
GRADES = {"clear": (2.0, 0.95), "moderate": (0.75, 0.8)}
# The least margin for each grade of an answer of 1.
BLOB_GRADES = ("clear", 0.35), ("moderate", 0.15)
# A level that is not close needs real valleys and an elbow this sharp.
LEVEL_ELBOW, MOST_LEVELS = 1.0, 4
