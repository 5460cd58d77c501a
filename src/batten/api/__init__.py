"""From keywords to a Spec, and the public `Fit`. The command and the estimators are doors to this."""
