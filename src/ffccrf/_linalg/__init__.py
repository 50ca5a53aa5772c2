"""Krylov methods and their preconditioners, over bare symmetric operators."""
