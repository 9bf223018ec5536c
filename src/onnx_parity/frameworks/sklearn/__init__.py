"""Loading, asking and reading the estimators of scikit-learn."""
