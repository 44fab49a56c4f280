"""From arrays to scores and decisions. It uses only numpy and scipy, and does no I/O.

- Deciding: `decision` (similarity and thresholds), `crowding` (raises them locally), and `recogniser` (a trained model,
  and the rule that accepts a nominee). `population` measures a new network's prior.
- Methods: `method` (the interface), `methods` (the registry), and a file for each family: `template`, `regression` and
  `collaborative`. They share `pixels` and `arrays`.
"""
