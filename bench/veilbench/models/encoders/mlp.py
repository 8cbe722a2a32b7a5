from veilbench.models.encoders.built_in import MlpEncoder as MlpEncoder
