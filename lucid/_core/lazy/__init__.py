"""Values, the pending graph behind them, and when it is evaluated."""
