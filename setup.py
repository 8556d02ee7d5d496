"""Hands the metadata in settings.ini to setuptools."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"].split(),
    author=settings["author"],
    license=settings["license"],
    packages=find_packages(include=["bayesfc", "bayesfc.*"]),
    install_requires=settings["requirements"].split(),
    extras_require={"dask": settings["dask_requirements"].split()},
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
