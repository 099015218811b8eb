"""The symbols that an object file needs. LLVM adds some of its own as it makes machine code."""

import struct
from collections.abc import Iterator


def undefined_symbols(code: bytes) -> list[str]:
    """By their names in C. LLVM's JIT has Mach-O on macOS, and ELF elsewhere, Windows included."""
    names = _of_elf(code) if code.startswith(b"\x7fELF") else _of_mach_o(code)
    return [name for name in names if name not in ("", "_GLOBAL_OFFSET_TABLE_")]


def _of_elf(code: bytes) -> Iterator[str]:
    symbol_table = 2
    first, size, count = struct.unpack_from("<Q10xHH", code, 0x28)
    # Of each section: its type, its offset, its size, and the section that has its strings.
    sections = [struct.unpack_from("<4xI16xQQI", code, first + n * size) for n in range(count)]
    for kind, offset, length, strings in sections:
        for name, section in struct.iter_unpack(
            "<I2xH16x", code[offset : offset + length * (kind == symbol_table)]
        ):
            if not section:
                yield _string(code, sections[strings][1] + name)


def _of_mach_o(code: bytes) -> Iterator[str]:
    symbol_table, undefined_external, command = 2, 1, 32
    for _ in range(struct.unpack_from("<I", code, 16)[0]):
        kind, size = struct.unpack_from("<II", code, command)
        if kind == symbol_table:
            offset, count, strings = struct.unpack_from("<III", code, command + 8)
            for name, sort in struct.iter_unpack("<IB11x", code[offset : offset + 16 * count]):
                if sort == undefined_external:
                    yield _string(code, strings + name).removeprefix("_")
        command += size


def _string(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()
