"""Compiles the twins of the array code. Without a C compiler they are left out, and the array code does their work."""

from Cython.Build import cythonize
from setuptools import setup

extensions = cythonize("app/imputo/**/*_twin.pyx", build_dir="build/cython", include_path=["app"])
for extension in extensions:
    extension.optional = True
    extension.include_dirs.append("app")
    # These let the loops over lanes become vector instructions. None changes a result, and none needs OpenMP's library.
    extension.extra_compile_args = ["-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"]

setup(ext_modules=extensions, options={"build_ext": {"parallel": True}})
