"""The stages of the classifier's ``fit`` and ``predict``."""
