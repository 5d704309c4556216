from discretemc.completers.latent.cuts import draw_cuts, has_free_cuts  # noqa: F401
