"""Yang et al.: Learning Informative and Private Representations via GANs."""
