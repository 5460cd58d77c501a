"""What a search learns before its families run, so that they see complete rows and few levels."""
