"""One file for each kind of model, and the frozen result that holds any of them."""
