#!/usr/bin/env bash
# Installs the peers from conda-forge into DIR (about 4 GB). Needs micromamba.
set -euo pipefail
dir=${1:?usage: tests/peers/install.sh DIR}

# Horovod's last release builds against no PyTorch newer than 2.1, and torchvision against one version, so each
# peer has an environment of its own.
micromamba create -y -q -p "$dir/horovod" -c conda-forge horovod=0.28.1 'pytorch=2.1.*=cpu*' 'numpy<2'
micromamba create -y -q -p "$dir/torch" -c conda-forge 'pytorch-cpu=2.14.*' numpy cloudpickle pytest
micromamba create -y -q -p "$dir/vision" -c conda-forge pytorch-cpu 'torchvision=0.28.*=cpu*'
