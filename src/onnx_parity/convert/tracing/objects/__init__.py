"""The objects that the code gets in place of tables, columns, arrays and single values."""
