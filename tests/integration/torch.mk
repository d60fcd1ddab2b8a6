# PyTorch gets an environment of its own: conda-forge has a CPU build, which spares the download of CUDA.
# It has the training libraries, what our readers import, and no Beam, so the tests also show that those need none.
TORCH := .tools/torch

setup: $(TORCH)/.ready

# After the other environment, since micromamba locks its cache.
$(TORCH)/.ready: tests/integration/torch.mk constraints.txt | .tools/bin/terraform
	rm -rf $(TORCH)
	micromamba create --yes --quiet --no-pyc --prefix $(CURDIR)/$(TORCH) --override-channels --channel conda-forge \
		python=3.11 pip pytorch-cpu=2.13.0 torchvision=0.28.0 timm=1.0.27 numpy=2.4.6 pillow=12.3.0
	$(TORCH)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt \
		google-cloud-storage fastcrc inflate64 isal msgspec protobuf pyarrow rich simplejpeg backports.zstd
	$(TORCH)/bin/python -m pip install --quiet --no-compile --only-binary :all: --constraint constraints.txt \
		webdataset==1.0.2 datasets==5.2.0 pandas==3.1.2 grain==0.2.19
# Apart, since it needs an older `packaging` than the constraints have. Its source package would download from NVIDIA.
	$(TORCH)/bin/python -m pip install --quiet --no-compile --only-binary :all: nvidia-dali-cuda120==2.4.0
	HF_HOME=$(CURDIR)/$(TORCH)/models $(TORCH)/bin/python -c \
		"import timm; timm.create_model('resnet18.a1_in1k', pretrained=True)"
	touch $@

include tests/integration/s3.mk
