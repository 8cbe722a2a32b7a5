"""A defense that is a PyTorch loss. From this folder, try `bench check ortho:Ortho`."""

import veilbench


class Ortho(veilbench.TorchDefense):
    """Releases vectors that are trained to have little covariance with each secret."""

    name = "ortho"
    paper = "An example from Veilbench's manual"
    grid = ({"strength": 10}, {"strength": 1}, {"strength": 0.1})

    strength: float = 1.0

    def loss(self, z, batch):
        centred = z - z.mean(0)
        covariances = [centred.T @ secret.indicators / len(z) for secret in batch.secrets]
        return self.strength * sum(each.square().sum() for each in covariances)


if __name__ == "__main__":
    # A small simulated dataset, one attacker and one fold keep this quick.
    quick = {"epochs": 3, "students": 20}
    print(veilbench.run(Ortho, "linear", dataset="mooc-sim", settings=quick, folds=1))
