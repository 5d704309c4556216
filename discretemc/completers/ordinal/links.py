from discretemc.completers.latent.links import FAR, Links  # noqa: F401
