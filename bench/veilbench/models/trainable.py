from veilbench.models.adversarial import Shape as Shape
