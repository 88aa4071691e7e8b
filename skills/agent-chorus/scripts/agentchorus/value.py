"""Immutable records that cost nothing to import.

Agents start this program for every turn. `dataclasses` would double the time that takes, and `typing.NamedTuple`
would add half of Python's own start-up. For the same reason, modules import `typing` only for the type checker.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_options):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Value:
    """Subclass it and annotate the fields, as with a frozen dataclass."""

    _fields: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[dict[str, Any]] = {}  # of every field, in order
    _required: ClassVar[set[str]] = set()

    def __init_subclass__(cls) -> None:
        declared = (name for name in cls.__annotations__ if not name.startswith("_"))
        cls._fields = tuple(dict.fromkeys((*cls._fields, *declared)))
        cls._defaults = {name: getattr(cls, name, None) for name in cls._fields}
        cls._required = {name for name in cls._fields if not hasattr(cls, name)}

    def __init__(self, *positional: Any, **named: Any) -> None:
        cls = type(self)
        if len(positional) == len(cls._fields) and not named:
            object.__setattr__(self, "__dict__", dict(zip(cls._fields, positional)))
            return
        given = dict(zip(cls._fields, positional), **named) if positional else named
        object.__setattr__(self, "__dict__", values := {**cls._defaults, **given})
        if len(given) != len(positional) + len(named) or len(values) != len(cls._fields):
            raise TypeError(f"{cls.__name__} has the fields {', '.join(cls._fields)}")
        if not cls._required <= given.keys():
            raise TypeError(f"{cls.__name__} has no default for {', '.join(cls._required - given.keys())}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: use replace({name}=...)")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def as_json(self) -> dict[str, Any]:
        """The fields by name. Where this is printed or stored, those names are interface."""
        return dict(vars(self))

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**vars(self), **changes})
