"""Pipelines as the database knows them."""

from app.settings import Settings
from app.vision.pipelines import Pipelines


def pipelines_for(settings: Settings) -> Pipelines:
    return Pipelines(settings.weights_dir, settings.download_dir, settings.runtime)
