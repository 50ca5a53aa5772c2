"""The permutohedral lattice. Modules that start with an underscore are compiled."""

from ffccrf._filters.lattice.backend import LatticeBackend, PermutohedralLattice

__all__ = ["LatticeBackend", "PermutohedralLattice"]
