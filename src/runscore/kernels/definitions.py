"""Gives Python the enumerations of `definitions.pxd`, where the shared C types are declared."""


def code(enumeration: str, name: str) -> int:
    return int(globals()[enumeration][name.upper()])
