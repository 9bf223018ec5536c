"""Sends a judged run to MLflow and to the webhook."""
