"""Users' own code as a source model: functions, their own estimators and `PythonModel`s."""
