"""Fine values from the means or sums of coarse cells. Start reading at `function.py`."""
