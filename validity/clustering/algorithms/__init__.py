"""Further algorithms, one to a file. `my_way.py` is `algorithm="my-way"`, and defines

    fit(sample: Sample, counts: Sequence[int], settings: Settings, data: Dataset) -> list[Candidate]

`sample.X` holds distinct rows in the working space, and `sample.weights` their summed weights. Make
each candidate, in that space, with `Candidate.from_centers("my-way", centers)` or
`Candidate.from_landmarks("my-way", sample.X, labels)`. None of its clusters may be empty on the
sample; leave out a count that cannot be made. `data` is every row, and few algorithms need it. The
indices that refit, such as `gap`, call `fit` again with other samples.
"""
