"""Tracking, forecasting, RSS and the closed loop."""
