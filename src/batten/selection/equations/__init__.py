"""The search for a short equation, run on many training sets and target scales at once."""
