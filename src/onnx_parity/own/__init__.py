"""Users' own estimators: loading, converting and checking them."""
