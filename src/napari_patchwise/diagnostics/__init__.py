"""Judge and combine results with no ground truth: the residual, SURE and aggregation."""
