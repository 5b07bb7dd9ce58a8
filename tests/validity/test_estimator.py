import dask.array as da
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from prefect_kscout.validity import ClusterCountSearch

X, y = make_blobs(400, centers=[[0, 0], [15, 0], [0, 15]], random_state=0)


@parametrize_with_checks([ClusterCountSearch()])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), ClusterCountSearch()).fit(X * [1, 1000])
    assert pipeline[-1].n_clusters_ == 3
    assert adjusted_rand_score(y, pipeline.predict(X * [1, 1000])) == 1


def test_dask_input_stays_lazy():
    labels = ClusterCountSearch().fit(da.from_array(X, chunks=(150, 2))).labels_
    assert labels.chunks == ((150, 150, 100),)
    assert adjusted_rand_score(y, labels.compute()) == 1
