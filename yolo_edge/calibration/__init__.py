"""INT8: choose frames, gather statistics, place and fit the quantisers, and meet the budget."""
