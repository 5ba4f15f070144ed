"""Forecasts: calendars, holidays, and a panel of series."""
