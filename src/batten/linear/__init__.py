"""Global least-squares models: setting them up, fitting them, and inference."""
