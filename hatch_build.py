"""Compiles the CPU kernels into the wheel, so that no call has to.

They are built for this machine's processor, and for the levels that `JITTENSOR_BUILD_LEVELS` names,
such as "avx2 avx512 avx512vbmi". If they cannot be built, the wheel is pure Python instead.
"""

import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHIPPED = "jittensor_kernels/cpu/compiler/shipped"


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources = Path(self.root, "kernels")
        sys.path.insert(0, str(sources))
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        try:
            _compile_into(folder)
            if version == "editable":
                shutil.rmtree(sources / SHIPPED, ignore_errors=True)
                shutil.copytree(folder, sources / SHIPPED)
                (sources / SHIPPED).chmod(0o755)
            else:
                build_data["force_include"][str(folder)] = SHIPPED
                build_data["pure_python"], build_data["infer_tag"] = False, True
        except (ImportError, MemoryError, OSError, RuntimeError):
            self.app.display_warning(
                f"{traceback.format_exc()}The kernels were not built. The first call compiles them."
            )

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _compile_into(folder: Path) -> None:
    from jittensor_kernels.cpu.compiler import store
    from jittensor_kernels.cpu.host import host_at, with_own_level

    names = os.environ.get("JITTENSOR_BUILD_LEVELS", "").replace(",", " ").split()
    for level in with_own_level(names):
        store.ship(host_at(level), folder)
