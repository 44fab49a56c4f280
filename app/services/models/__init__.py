"""Trained models: the registry, the training job and its data, and comparing methods on a folder."""
