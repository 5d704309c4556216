from discretemc.completers.latent.segmenting import choose_links  # noqa: F401
