from discretemc.completers.latent.predictive import PredictiveCompleter  # noqa: F401
