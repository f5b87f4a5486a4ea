"""A result's JSON in the forms that other tools read."""
