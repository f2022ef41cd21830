"""Compiles the code for single rows. Without a C compiler it is left out, and the array code answers those too."""

from Cython.Build import cythonize
from setuptools import setup

extensions = cythonize("app/imputo/rowwise/*.pyx", build_dir="build/cython", include_path=["app"])
for extension in extensions:
    extension.optional = True

setup(ext_modules=extensions, options={"build_ext": {"parallel": True}})
