"""`gpzoo list`."""

from argparse import Namespace

from gpzoo import zoo


def list_command(_: Namespace) -> int:
    sections = {"Models": zoo.models(), "Data sets": zoo.datasets(), "Experiments": zoo.experiments()}
    width = max(len(name) for entries in sections.values() for name in entries)
    blocks = [
        "\n".join([heading, *(f"  {name:{width}}  {description}" for name, description in entries.items())])
        for heading, entries in sections.items()
    ]
    print("\n\n".join(blocks))
    return 0
