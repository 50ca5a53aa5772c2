"""Record layers with the installed release, as ``python record.py FILE``.

80cbe05.pt holds those of release 80cbe05: each pickled whole, with its state and its output.
"""

import sys

import torch

from ffccrf.torch import ContinuousCRF, DenseCRF

torch.manual_seed(0)
maps, image = torch.randn(1, 2, 6, 7), 0.2 * torch.rand(1, 3, 6, 7)
records = []
for make, settings in [
    (DenseCRF, {}),
    (DenseCRF, {"smoothness_weight": 0, "color_bandwidth": 0.1}),
    (ContinuousCRF, {}),
    (ContinuousCRF, {"appearance_weight": 0}),
]:
    layer = make(2, **settings)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter -= 0.5 * torch.rand_like(parameter)
        records.append((layer, settings, layer.state_dict(), layer(maps, image)))
torch.save((maps, image, records), sys.argv[1])
