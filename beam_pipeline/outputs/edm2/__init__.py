"""`--write edm2`: the crops as PNG files in one zip, as EDM2, StyleGAN and REPA read them."""
