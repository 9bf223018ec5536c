"""The converters of estimators, a file for each kind. `convert.table` lists them."""
