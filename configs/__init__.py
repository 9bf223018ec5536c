"""The built-in suites, targets and expectations, as TOML."""
