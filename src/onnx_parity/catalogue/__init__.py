"""The catalogue: recipes for models and their data."""
