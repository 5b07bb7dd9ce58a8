"""Every constant of the default rule. Evidence is in natural logarithms of odds."""

from prefect_kscout.validity.rule.verdict import Clarity

# --- The evidence

# Each term's weight for thin data (lines and sheets) and for thick data (many directions).
# benchmarks/tune_rule.py fits them.
WEIGHTS = {
    "walk": (11.6, 16.4),
    "silhouette": (0.0, 4.3),
    "peak": (0.0, 1.6),
    "misplaced": (15.5, 0.0),
    "balance": (7.2, 2.0),
    "consensus": (0.0, 19.8),
    "cut": (0.0, 1.9),
    "clean": (6.5, 0.0),
    "leak": (1.0, 0.0),
    "link": (5.2, 2.1),
    "elbow": (3.6, 2.8),
    "last_elbow": (0.0, 2.7),
    "valley": (3.4, 0.0),
}
# The weight of a labelling's expected agreement with the right one. The odds of being right are
# raised to the power CAUTION, since sums that were fitted are too sure of themselves.
SUPPORT, CAUTION = 30.0, 0.6
# The local dimension at which both weights count equally.
THIN_DIMENSION = 3.3
# Steps of the short and the long random walk.
WALK_LENGTHS = 16, 64
# Boundaries that are cleaner than these are all alike.
CUT_FLOOR, LINK_FLOOR = 0.01, 0.03
# Silhouettes below this are all alike, and so are elbows above this.
SILHOUETTE_FLOOR, SHARP_ELBOW = 0.05, 1.0
# A silhouette is at the peak within about this share of the greatest.
PEAK_WIDTH = 0.05
# An elbow at c is measured over c / ELBOW_SPAN centres on each side.
ELBOW_SPAN = 10
# The floor of cuts and leaks that count as clean, in rows. In one column many are, by chance.
LEAK_FLOOR, LINE_LEAK_FLOOR = 0.1, 3.0
# This share of the worst leak counts as cut too, and cuts contrast at most this more than leaks.
LEAK_SHARE, CLEAN_OVER_LEAK = 0.003, 0.5
# Where no boundary leaks, a cluster of so many rows counts as this share of the mean size at least.
APART_ROWS, APART_BALANCE = 20, 0.15
# A valley this many standard errors deep is real.
REAL_VALLEY = 3.5
# Adjusted Rand indices from which two labellings are the same clustering, or nearly, or akin.
SAME, SIMILAR, RELATED = 0.95, 0.85, 0.5
# For a single algorithm, this share of a candidate's evidence is that of the best at its count.
COUNT_SHARE = 0.4

# --- One blob, or more

# The counts at which K-means on the data is compared with K-means on a reference blob.
BLOB_COUNTS = range(2, 13)
# References are drawn until they hold this many rows, within the limit. Fewer rows get none.
REFERENCE_ROWS, MOST_REFERENCES, FEWEST_ROWS = 3000, 6, 24
# What chance adds to the reference's short and long walk: a + b / sqrt(rows).
CHANCE_WALKS = (0.07, 0.6), (0.04, 0.3)
# What chance reaches, in standard errors, at all of a count's valleys and at any one valley.
CHANCE_VALLEYS = 4.5, 7.5
# The standard errors that an elbow of 1 adds to the first.
ELBOW_DEPTH = 0.4
# Valleys must also be this many times as deep as the reference's: heavy tails have some too.
VALLEY_LEAD = 1.6
# Valleys this many times deeper than chance need no reference.
PLAIN_STRUCTURE = 2.0

# A view of a table gains up to this for deep valleys, and needs this lead over the first one tried.
VIEW_VALLEYS, VIEW_LEAD = 0.1, 0.1

# --- The counts

# Counts to the usual one are always fitted, and a few more for those to be judged against.
USUAL_COUNT, EXTRA_COUNTS = 20, 2
# Larger ones grow by STEP, to one reach and then the next.
REACHES, STEP = (64, 170), 1.13
# There may be more clusters while counts from this share of the reach do well.
TOP = 0.7
# Also while few boundaries lack a valley: under this share of all, and of the spare centres.
FEW_DENSE, EXPLAINED = 0.3, 0.8

# --- A job's previous clusters

# They stay unless a rival leads by this much evidence, or by CLOSE with this much support.
STAY, SURE = 14.0, 0.98
# The test for one blob must be passed, or failed, by this factor to overturn its last verdict.
STAY_FACTOR = 1.3
# A group has arrived if it has so many rows, leaks no more than this share of its flow, and
# accounts for a share of the shift in the previous clusters' means that is so many times chance.
NEW_ROWS, NEW_LEAK, NEW_SHARE, NEW_SHIFT = 10, 0.05, 0.4, 1.0

# --- The words

# Evidence within this of the best is close to it.
CLOSE = 3.0
# The least margin and the least expected agreement for each grade.
GRADES: dict[Clarity, tuple[float, float]] = {"clear": (2.0, 0.91), "moderate": (0.75, 0.75)}
# The least margin and rows for each grade of an answer of 1: few rows can hide overlapping groups.
BLOB_GRADES: dict[Clarity, tuple[float, int]] = {"clear": (0.35, 2000), "moderate": (0.15, 0)}
MOST_LEVELS = 4
