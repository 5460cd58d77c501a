"""The search for a short equation, run on many training sets and target scales at once.

An input that reaches 0 has log(x + c), with c at most 3% of its range, and a date stays plain. A power or a product
brings its lower terms, which are dropped only where the input's zero is near the data. Beyond 1,000 rows further ones
add no evidence, so a term must always remove about 1% of the squared error. With groups, stretches or very uneven
weights, the search is run at three strengths of evidence, and the folds pick among the results.
"""
