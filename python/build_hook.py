"""Puts the package for CUDA C++ in the wheel, and tags the wheel with the glibc that it needs."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = ["bin", "include", "lib/warpheap"]


class PackageHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install has no libraries: use `cargo xtask wheel`")
        # `cargo xtask wheel` has built the package already.
        package = os.environ.get("WARPHEAP_DIST") or self.build_package()
        for part in PARTS:
            build_data["force_include"][f"{package}/{part}"] = f"warpheap/_package/{part}"
        programs = [Path(package, "bin/warpheap"), *Path(package, "lib/warpheap").glob("*.so")]
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_{newest_glibc(programs)}_{platform.machine()}"

    def build_package(self) -> str:
        self.folder = tempfile.TemporaryDirectory()
        command = ["cargo", "xtask", "dist", "--output", self.folder.name]
        try:
            subprocess.run(command, cwd=self.root, check=True)
        except FileNotFoundError:
            raise RuntimeError("building from source needs Rust: install it, or a wheel") from None
        return self.folder.name


def newest_glibc(programs: list[Path]) -> int:
    needs = subprocess.check_output(["objdump", "--private-headers", *programs], text=True)
    return max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs)))
