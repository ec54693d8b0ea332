"""Kernels that grow random trees and exchange subtrees. A point is an index in prefix order."""

from typing import NamedTuple

import numpy as np

from .jit import borrowed, brief, helper, kernel
from .nodes import NONE, Table, intern
from .rng import below, uniform


class Grammar(NamedTuple):
    """Which symbols may stand where. Types are numbered, and rows are padded."""

    terminals: np.ndarray  # one row a type
    n_terminals: np.ndarray
    functions: np.ndarray
    n_functions: np.ndarray
    argument_types: np.ndarray  # one row a symbol, padded with NONE


class Growth(NamedTuple):
    """How a random tree is shaped."""

    lowest: int  # its height limit is uniform on lowest..highest
    highest: int
    full_share: float  # the chance that every branch reaches that limit
    first_leaf_depth: int  # otherwise from this depth on,
    leaf_chance: float  # a node is a leaf with this chance


@kernel
def grow(grammar: Grammar, growth: Growth, types: np.ndarray, rng: np.ndarray) -> np.ndarray:
    """The symbols of one random tree for each type, in prefix order.

    If a needed type has no symbol, the last element is the complement of that type.
    """
    widest = grammar.argument_types.shape[1]
    symbols, count = np.empty(16 * len(types) + 1, np.int64), 0
    stack = np.empty((growth.highest * widest + 1, 2), np.int64)
    for root_type in types:
        full = uniform(rng) < growth.full_share
        height = growth.lowest + below(rng, growth.highest - growth.lowest + 1)
        stack[0, 0], stack[0, 1], top = 0, root_type, 1
        while top:
            top -= 1
            depth, kind = stack[top, 0], stack[top, 1]
            if count == len(symbols):
                symbols = _doubled(symbols)
            may_end = not full and depth >= growth.first_leaf_depth
            leaf = depth == height or (may_end and uniform(rng) < growth.leaf_chance)
            choices = grammar.n_terminals[kind] if leaf else grammar.n_functions[kind]
            if choices == 0:
                symbols[count] = ~kind
                return symbols[: count + 1]
            choice = below(rng, choices)
            symbol = grammar.terminals[kind, choice] if leaf else grammar.functions[kind, choice]
            symbols[count] = symbol
            count += 1
            for k in range(widest - 1, -1, -1):
                if grammar.argument_types[symbol, k] != NONE:
                    stack[top, 0], stack[top, 1] = depth + 1, grammar.argument_types[symbol, k]
                    top += 1
    return symbols[:count]


@helper
def _doubled(array: np.ndarray) -> np.ndarray:
    longer = np.empty(2 * len(array), np.int64)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer


@helper
def _descend(table: Table, node: int, point: int) -> tuple[int, int]:
    """Which of a node's children holds a point below it, and the point within that child."""
    point, k = point - 1, 0
    while point >= table.nodes[table.children[node, k]].length:
        point -= table.nodes[table.children[node, k]].length
        k += 1
    return k, point


@brief
def draw_points(table: Table, roots: np.ndarray, first: int, rng: np.ndarray) -> np.ndarray:
    """A uniform point from `first` on in each tree; NONE where there is none."""
    points = np.empty(len(roots), np.int64)
    for i in range(len(roots)):
        choices = table.nodes[roots[i]].length - first
        points[i] = first + below(rng, choices) if choices > 0 else NONE
    return points


@kernel
def subtrees(table: Table, roots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The node at a point of each tree; NONE where the point is."""
    table = borrowed(table)
    found = np.empty(len(roots), np.int64)
    for i in range(len(roots)):
        node, point = roots[i], points[i]
        while point > 0:
            k, point = _descend(table, node, point)
            node = table.children[node, k]
        found[i] = NONE if point == NONE else node
    return found


@brief
def path_room(table: Table, roots: np.ndarray) -> int:
    """The most nodes that `graft` can add."""
    room = 0
    for root in roots:
        room += table.nodes[root].height
    return room


@kernel
def graft(
    table: Table, roots: np.ndarray, points: np.ndarray, donors: np.ndarray, room: int
) -> np.ndarray:
    """Each tree with a donor at a point, unless either is NONE. Only the path to it is copied."""
    table = borrowed(table)
    grafted, path = np.empty(len(roots), np.int64), np.empty((room + 1, 2), np.int64)
    for i in range(len(roots)):
        node, point, depth = roots[i], points[i], 0
        grafted[i] = node
        if point == NONE or donors[i] == NONE:
            continue
        while point > 0:
            k, point = _descend(table, node, point)
            path[depth, 0], path[depth, 1] = node, k
            node, depth = table.children[node, k], depth + 1
        if node == donors[i]:
            continue
        node = donors[i]
        for level in range(depth - 1, -1, -1):
            parent, row = path[level, 0], table.used[0]
            for k in range(table.children.shape[1]):
                table.children[row, k] = table.children[parent, k]
            table.children[row, path[level, 1]] = node
            record = table.nodes[parent]
            node = intern(table, record.symbol, record.value, record.offset)
        grafted[i] = node
    return grafted


@brief
def enforce(
    table: Table,
    children: np.ndarray,
    parents: np.ndarray,
    mates: np.ndarray,
    height: int,
    length: int,
    rng: np.ndarray,
) -> None:
    """As `gp.staticLimit`: replace each child past a limit by one of its parents."""
    for i in range(len(children)):
        if table.nodes[children[i]].height > height or table.nodes[children[i]].length > length:
            children[i] = parents[i] if uniform(rng) < 0.5 else mates[i]
