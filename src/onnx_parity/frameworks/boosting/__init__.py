"""XGBoost, LightGBM and CatBoost. A library is imported only when one of its models is met."""
