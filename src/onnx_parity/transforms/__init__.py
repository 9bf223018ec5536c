"""Model in, model out: the round trips that a file must survive."""
