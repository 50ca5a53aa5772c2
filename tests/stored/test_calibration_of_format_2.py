import lzma
import pickle
from pathlib import Path

from numpy.testing import assert_allclose


def test_rows_far_from_the_labels_keep_their_recorded_deviations():
    data = lzma.decompress((Path(__file__).parent / "format_2" / "far_rows.pkl.xz").read_bytes())
    model = pickle.loads(data)
    stored_again = pickle.dumps(model)
    for name in (b"VarianceCurve", b"ErrorShape", b"Novelty", b"Remoteness", b"WatchedColumn"):
        assert name in data
        assert name not in stored_again
    for each in (model, pickle.loads(stored_again)):
        _, std = each.predict([[2, 2], [4.3, 2], [5, 2], [2, -1]], return_std=True)
        assert_allclose(std, [1.210763, 2.055599, 6.872151, 6.682168], atol=1e-5)
