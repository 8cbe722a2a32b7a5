from veilbench.models.pretrained import people_named as people_named
