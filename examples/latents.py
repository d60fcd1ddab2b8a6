"""Stable Diffusion's VAE latents, in the zip that EDM2 and REPA train on, as a step for --compute.

    pip install diffusers torch
    imagenet-beam build --dataset imagenet2012 --input downloads --split train --output out \\
        --write edm2 --size 256 --dtype uint8 --compute examples/latents.py:Latents --compute-arg form=repa

A latent is float32 of 8 × size/8 × size/8: the posterior's mean and then its standard deviation, unscaled. The two
forms differ in the range of the pixels that the encoder gets. Only the manifest tells which one a zip has.
"""

import diffusers
import numpy as np
import torch

DARKEST = {"edm2": 0.0, "repa": -1.0}


class Latents:
    version = f"diffusers {diffusers.__version__}, torch {torch.__version__}"

    def __init__(self, device: str, form: str, model: str = "stabilityai/sd-vae-ft-mse") -> None:
        if form not in DARKEST:
            raise ValueError("Pass --compute-arg form=edm2 or form=repa.")
        self.device, self.darkest = device, DARKEST[form]
        self.vae = diffusers.AutoencoderKL.from_pretrained(model).eval().to(device)

    def __call__(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        if batch.dtype != np.uint8:
            raise ValueError("The encoder needs plain pixels. Pass --dtype uint8.")
        with torch.inference_mode():
            pixels = torch.from_numpy(batch).to(self.device, torch.float32) / 255
            posterior = self.vae.encode(self.darkest + (1 - self.darkest) * pixels).latent_dist
            return {"latent": torch.cat([posterior.mean, posterior.std], dim=1).cpu().numpy()}
