#!/usr/bin/env bash
# Runs Python with the oldest release of PyTorch that we support, from conda-forge's CPU builds.
# It needs micromamba, and installs nothing in the system.
#
#     tests/platforms/pytorch.sh                  # the tests of PyTorch, but for the slow ones
#     tests/platforms/pytorch.sh -m pytest ...    # or any other arguments for Python
#
# PYTORCH_DIR is where it keeps the environment, and PYTORCH_RELEASE picks another release.
set -euo pipefail
cd "$(dirname "$0")/../.."
oldest=$(sed -n 's/^OLDEST_RELEASE = "\(.*\)"$/\1/p' jittensor/_interop/torch/private.py)
release=${PYTORCH_RELEASE:-$oldest}
home=${PYTORCH_DIR:-$PWD/build/pytorch-$release}

if [ ! -e "$home/ready" ]; then
    micromamba create --yes --quiet --prefix "$home" --channel conda-forge \
        python=3.11 pip "pytorch-cpu=$release"
    "$home/bin/python" -m pip install --quiet -r tests/platforms/requirements.txt
    touch "$home/ready"
fi
if [ $# = 0 ]; then
    # Older releases lack float4 pairs, float8 in DLPack, and the swap that keeps moved memory.
    newer="float4_pairs or float4_e2m1fn_x2 or (cross and float8)"
    newer+=" or outlives_the_move or kept_memory or lost_its_memory"
    set -- -m pytest -q -p no:cacheprovider -k "torch and not ($newer)" \
        tests/test_conformance.py tests/interop
fi
# conda-forge's Inductor finds its headers by CONDA_PREFIX.
CONDA_PREFIX=$home PYTHONPATH=$PWD:$PWD/kernels exec "$home/bin/python" "$@"
