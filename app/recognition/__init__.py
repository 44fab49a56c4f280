"""From arrays to scores and decisions. It uses only numpy and scipy, and does no I/O.

- Deciding: `decision` (similarity and thresholds), `crowding` (raises them locally), `response` (the paper's own
  threshold), and `acceptance` (the rule that uses all three). `population` measures a new network's prior.
- Methods: `method` (the interface), `methods` (the registry), `recogniser` (a trained model), `params`.
- Their arithmetic: `template`, `regression`, `discriminant` and `collaborative`, built on `subspace`, `coding`,
  `patches`, `pixels` and `arrays`.
"""

from app.recognition.acceptance import AcceptanceRule, Ruling
from app.recognition.crowding import CrowdDetector
from app.recognition.decision import Prior, Strangers, centred, estimate_strangers, template_of
from app.recognition.method import Fit, Limit, Method
from app.recognition.methods import METHODS, method_named
from app.recognition.params import About
from app.recognition.population import MeasuredPopulation, measure_population
from app.recognition.recogniser import Recogniser

__all__ = [
    "METHODS",
    "About",
    "AcceptanceRule",
    "CrowdDetector",
    "Fit",
    "Limit",
    "MeasuredPopulation",
    "Method",
    "Prior",
    "Recogniser",
    "Ruling",
    "Strangers",
    "centred",
    "estimate_strangers",
    "measure_population",
    "method_named",
    "template_of",
]
