"""The lanes' heaps, against a model in plain Python."""

import copy
import ctypes
import functools
import pickle

import numpy as np
import pytest

from batchsim.compiler.backend import heap, runtime
from batchsim.compiler.backend.collector import BLOCK, USED
from batchsim.compiler.backend.heap import HEADER, Draft, Heaps
from batchsim.compiler.ir.code import NULL, Builder, Function, builder, building, parameters
from batchsim.compiler.staging import Int, Ints, Kernel, Pointer, Value, loop, when
from batchsim.compiler.staging.calls import give_back
from batchsim.compiler.staging.flow import word

ROOTS, STRIDE, POINTERS = 3, 3, 2
NEW, GET, PUT, MARK, MOVE = range(5)


def slots_layout(count):
    return runtime.layout(count * 8 * STRIDE, STRIDE, POINTERS)


@functools.cache
def machine():
    """Runs instructions of four words, whose registers are the lane's roots."""
    types = parameters(row="ptr", program="ptr", count="i64", arena="ptr")
    function = Function("machine", "ptr", types)
    row, program, arena = (Pointer(types[name], np.int64) for name in ("row", "program", "arena"))
    with building(code := Builder(function)):
        heap.open_heap(arena, row)
        roots = row + HEADER
        for start in loop(0, 4 * Value(types["count"], np.int64), 4):
            kind, a, b, n = (program[start + place] for place in range(4))
            first = Pointer.at(roots[a], np.int64)
            slot = first + n // POINTERS * STRIDE
            with when(kind == NEW):
                new = code.allocate((n * (8 * STRIDE)).node, slots_layout(0))
                roots[a] = Pointer(new, np.int64).address
            with when(kind == GET):
                roots[b] = slot[n % POINTERS]
            with when(kind == PUT):
                stored = Pointer.at(roots[b], np.int64)
                heap.before_store(arena, slot, word(slots_layout(1)), stored)
                slot[n % POINTERS] = roots[b]
            with when(kind == MARK):
                slot[POINTERS] = b
            with when(kind == MOVE):
                heap.before_store(arena, first, slots_layout(n))
                for place in loop(n * STRIDE):
                    first[place] = first[place + STRIDE]
        heap.close_heap(arena, row, ROOTS)
        give_back(Pointer(NULL, np.int64))
    return function


@Kernel
def run(row: Ints, program: Ints, count: Int):
    with runtime.arena_for(machine()) as arena:
        fault = builder().call_function(machine(), row.node, program.node, count.node, arena.node)
    return Pointer(fault, np.int64).address


def execute(heaps, lane, program):
    return run(heaps.rows[lane], np.array(program, np.int64), len(program))


def random_program(rng, roots):
    """Instructions, which are also carried out on the model: a list of slots for each object."""
    program = []
    for _ in range(rng.integers(12)):
        a, b = rng.integers(ROOTS, size=2).tolist()
        target, kind = roots[a], rng.choice(5, p=[0.15, 0.25, 0.45, 0.1, 0.05])
        if kind == NEW or not target:
            kind, a, n = NEW, a or int(target is not None), int(rng.choice([0, 1, 2, 3, 9]))
            roots[a] = [[None, None, 0] for _ in range(n)]
        elif kind == MOVE:
            n = len(target) - 1
            target[:n] = map(list, target[1:])
        else:
            n = int(rng.integers(len(target) * POINTERS))
            slot = target[n // POINTERS]
            if kind == GET:
                roots[b] = slot[n % POINTERS]
            elif kind == PUT:
                slot[n % POINTERS] = roots[b]
            else:
                slot[POINTERS] = b = int(rng.integers(2**62))
        program.append((kind, a, b, n))
    return program


def assert_holds(heaps, lane, roots):
    """The lane has the model's graph, within its own block. Gives the bytes that this takes."""
    row, addresses, size = heaps.rows[lane].tolist(), {}, 0
    pairs = list(zip(roots, row[HEADER:], strict=True))
    for model, address in pairs:
        if model is None:
            assert address == 0
        elif id(model) in addresses:
            assert addresses[id(model)] == address
        else:
            assert row[BLOCK] < address <= row[BLOCK] + row[USED] - 8 * STRIDE * len(model)
            addresses[id(model)] = address
            size += runtime.OVERHEAD + 8 * STRIDE * len(model)
            words = (ctypes.c_int64 * (STRIDE * len(model))).from_address(address)
            assert words[POINTERS::STRIDE] == [slot[POINTERS] for slot in model]
            for place in range(POINTERS):
                pairs += zip([slot[place] for slot in model], words[place::STRIDE], strict=True)
    assert len(set(addresses.values())) == len(addresses)
    return size


def drafted(draft, roots):
    made, work = {id(None): (0, None)}, list(roots)
    for model in work:
        if id(model) not in made:
            made[id(model)] = draft.new(8 * STRIDE * len(model), STRIDE, POINTERS)
            work += [each for slot in model for each in slot[:POINTERS]]
    for model in filter(None, work):
        words = [(made[id(a)][0], made[id(b)][0], mark) for a, b, mark in model]
        made[id(model)][1][:] = np.array(words, np.int64).tobytes()
    return [made[id(root)][0] for root in roots]


@pytest.mark.parametrize("seed", range(4))
def test_graphs_survive_calls_copies_and_adoption(seed):
    rng, heaps = np.random.default_rng(seed), Heaps(3, ROOTS)
    models, largest = [[None] * ROOTS for _ in range(3)], 0
    for _ in range(1000):
        lane, other = rng.integers(3, size=2).tolist()
        if (chance := rng.random()) < 0.02:
            heaps.assign([lane, other], heaps, [other, lane])
            models[lane], models[other] = models[other], models[lane]
        elif chance < 0.04:
            heaps, models = heaps.taken([other, 0, 1]), [models[other], *copy.deepcopy(models[:2])]
        elif chance < 0.06:
            models[lane] = copy.deepcopy(models[other])
            heaps.adopt(lane, drafted(draft := Draft(), models[lane]))
            del draft
        else:
            assert execute(heaps, lane, random_program(rng, models[lane])) == 0
        largest = max(largest, assert_holds(heaps, lane, models[lane]))
        assert_holds(heaps, other, models[other])
    assert not heaps.torn().any()
    assert largest > 500
    assert heaps.nbytes < 3 * (2 * largest + 512)  # Garbage does not pile up.


def test_a_growing_heap_seldom_moves():
    heaps, length, moves = Heaps(1, ROOTS), 3000, 0
    execute(heaps, 0, [(NEW, 0, 0, 1)])
    for _ in range(length):
        before = heaps.rows[0, BLOCK]
        execute(heaps, 0, [(NEW, 1, 0, 1), (PUT, 1, 0, 0), (NEW, 0, 0, 1), (PUT, 0, 1, 1)])
        moves += heaps.rows[0, BLOCK] != before
    assert heaps.rows[0, USED] == (2 * length + 1) * (runtime.OVERHEAD + 8 * STRIDE)
    assert moves < 12


def test_a_fault_leaves_a_lane_torn_until_it_is_assigned():
    heaps = Heaps(2, ROOTS)
    fault = execute(heaps, 1, [(NEW, 0, 0, runtime.ARENA_LIMIT)])
    assert runtime.fault_number(fault) == runtime.OUT_OF_MEMORY
    runtime.free(fault)
    assert heaps.torn().tolist() == copy.deepcopy(heaps).torn().tolist() == [False, True]
    heaps.assign([1], heaps, [0])
    assert not heaps.torn().any()
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(heaps)
