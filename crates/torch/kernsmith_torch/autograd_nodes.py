"""Walks the graph that autograd has recorded."""

from collections.abc import Iterable, Iterator
from typing import Any


def behind(roots: Iterable[Any], ends: Iterable[Any] = ()) -> Iterator[Any]:
    """Each node that a backward pass from the roots would reach, once. It stops short of the ends."""
    seen, unvisited = {None, *ends}, list(roots)
    while unvisited:
        if (node := unvisited.pop()) not in seen:
            seen.add(node)
            yield node
            unvisited += [earlier for earlier, _ in node.next_functions]
