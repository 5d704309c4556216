"""What models with a normal latent value behind each cell share: links and predictions."""
