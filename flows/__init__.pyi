from .definitions import Choice as Choice
from .definitions import Prediction as Prediction
from .definitions import RunHeld as RunHeld
from .definitions import Scores as Scores
from .definitions import predict_clusters as predict_clusters
from .definitions import score_clusters as score_clusters
from .definitions import select_clusters as select_clusters
