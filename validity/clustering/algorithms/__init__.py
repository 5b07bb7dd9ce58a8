"""Further algorithms, one to a file. `my_way.py` is `algorithm="my-way"`, and defines

    fit(sample: Sample, counts: Sequence[int], settings: Settings, data: Dataset) -> list[Candidate]

It may leave out a count that it cannot make. No cluster may be empty on the sample.
"""
