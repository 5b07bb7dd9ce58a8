"""Further algorithms, one to a file. `my_way.py` is `algorithm="my-way"`, and defines

    fit(sample: Sample, counts: Sequence[int], settings: Settings, data: Dataset) -> list[Candidate]

Each candidate's `algorithm` is that name, and none of its clusters is empty on the sample. A count
that cannot be made is left out.
"""
