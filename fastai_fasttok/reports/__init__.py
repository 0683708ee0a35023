"""What `explain` and `coverage` give, as data, as plain text and as HTML."""
