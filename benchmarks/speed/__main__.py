"""Time kscout beside its peers, on the same cores and in the same run.

    uv run --group peers python benchmarks/speed [SECTION ...] [--only REGEX] [--scratch DIR]

Run nothing else meanwhile. Every section prints a Markdown table.
"""

import argparse
import tempfile
from pathlib import Path

import in_memory
import on_a_cluster
import real
import real_jobs
import small_jobs
import sources
import texts

SECTIONS = {
    "real": real.real,
    "real-jobs": real_jobs.real_jobs,
    "grown": real.grown,
    "passes": real.passes,
    "tf-idf": texts.tf_idf,
    "sweep": in_memory.sweep,
    "quality": in_memory.quality,
    "neighbors": in_memory.neighbors,
    "indices": in_memory.indices,
    "embeddings": in_memory.embeddings,
    "dask-ml": on_a_cluster.against_dask_ml,
    "workers": on_a_cluster.workers,
    "out-of-core": on_a_cluster.out_of_core,
    "traffic": on_a_cluster.traffic,
    "exact": on_a_cluster.exact,
    "small": small_jobs.small,
    "lake": sources.lake,
    "awkward": sources.awkward,
    "query": sources.query,
}
ON_REAL_DATA = ("real", "real-jobs", "grown", "passes")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"from {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--only", default="", help="only the data sets whose name matches this")
    parser.add_argument("--scratch", help="where to write data, up to 8 GB")
    parser.add_argument("--real", type=Path, help="the folder of accuracy_real.py")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    usual = [name for name in SECTIONS if options.real or name not in ON_REAL_DATA]
    for name in options.sections or usual:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            options.folder = Path(folder)
            SECTIONS[name](options)
