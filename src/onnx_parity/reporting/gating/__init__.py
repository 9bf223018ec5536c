"""The verdicts on the files of a registered version, and whether they let one through."""
