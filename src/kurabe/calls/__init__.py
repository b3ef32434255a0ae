"""The one route to a model or tool: store, budget, rate, retry and trace."""
