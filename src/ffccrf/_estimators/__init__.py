"""The scikit-learn estimators, and the stages of `fit` and `predict` that join the folders."""
