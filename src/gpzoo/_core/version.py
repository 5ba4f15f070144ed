"""The version of gpzoo."""

VERSION = "0.1.0"
