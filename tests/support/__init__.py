"""Data, references and fixtures that the tests share."""
