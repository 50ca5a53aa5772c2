from ffccrf._filters.lattice._plan import Plan
from ffccrf._support.types import Floats

def self_weights(plan: Plan) -> Floats: ...
