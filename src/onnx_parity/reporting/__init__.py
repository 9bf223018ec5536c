"""Writes reports: terminal, HTML, JUnit, Markdown, alerts and MLflow."""
