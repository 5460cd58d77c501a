"""The public estimators, which validate, call and store: the only importer of scikit-learn."""
