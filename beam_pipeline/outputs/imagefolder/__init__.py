"""`--write imagefolder`: one folder for each class, as torchvision, timm and `datasets` read them."""
