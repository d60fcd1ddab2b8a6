"""An embedding of each image from a timm model, as a step for --compute.

    pip install timm
    imagenet-beam build --input photos --output out \\
        --recipe timm:resnet18.a1_in1k --compute examples/embeddings.py:Embed

That writes `out/npy/<split>.embedding.npy`. For another model, name it in --recipe and in `--compute-arg model=NAME`.
"""

import numpy as np
import timm
import torch


class Embed:
    # Part of the fingerprint, so that a dataset counts as outdated under other libraries.
    version = f"timm {timm.__version__}, torch {torch.__version__}"

    def __init__(self, device: str, model: str = "resnet18.a1_in1k") -> None:
        self.device = device
        self.model = timm.create_model(model, pretrained=True, num_classes=0).eval().to(device)

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        if batch.dtype.kind != "f":
            raise ValueError("The model needs normalised floats. Pass --recipe timm:MODEL, and no --dtype uint8.")
        with torch.inference_mode():
            # Convolutions are faster with the channels last in memory.
            images = torch.from_numpy(batch).to(self.device, torch.float32, memory_format=torch.channels_last)
            return {"embedding": self.model(images).cpu().numpy()}
