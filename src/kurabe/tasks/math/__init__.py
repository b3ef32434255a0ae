"""The `math` task: problems whose answer is a formula, compared by symbolic equivalence."""
