"""Rules such as `rmse<3`, for gates and alerts."""
