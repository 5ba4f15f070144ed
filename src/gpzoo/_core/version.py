"""The version of gpzoo. The package's metadata reads it from here."""

VERSION = "0.2.0"
