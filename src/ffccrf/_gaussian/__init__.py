"""The field of real outputs: its terms, mean, covariance, objectives and calibration."""
