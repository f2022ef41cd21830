"""What is known of a row without a model: formulas, orders, lookups and skip patterns."""
