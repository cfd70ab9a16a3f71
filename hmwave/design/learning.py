from hmwave.design.filling import maximin

mixed = entropy = expected_entropy = matches = maximin
