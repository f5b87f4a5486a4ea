"""Put object files into memory, and make a Python function of their entry."""

import ctypes
import mmap
import pickle
import struct
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

# The symbol of the entry's PyMethodDef.
METHOD = "fastcm_method"

# The start of a 64-bit ELF file, and the number at byte 18 of one for x86-64.
_ELF, _X86_64 = b"\x7fELF\x02\x01", b"\x3e\x00"
_SYMBOLS, _RELOCATIONS, _NO_CONTENT, _UNWINDING = 2, 4, 8, 0x70000001
_IN_MEMORY, _ABSOLUTE_64 = 2, 1

_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def entry(method: int, classes: tuple[object, ...], otherwise: Callable[..., object]) -> Callable[..., object]:
    """A function that runs the kernel on arguments of its signature and these classes, and passes any others on."""
    return _new_function(method, (otherwise, _raise, *classes), None)


def _raise(pickled: bytes) -> NoReturn:
    kind, arguments, _ = pickle.loads(pickled)
    raise kind(*arguments)


def load(objects: Sequence[bytes]) -> int:
    """Return the address of `METHOD`. The code is never unloaded, since a thread may be in it until the very end."""
    if objects[0].startswith(_ELF) and objects[0][18:20] == _X86_64 and hasattr(mmap, "PROT_EXEC"):
        return link(objects)
    return link_with_llvm(objects)


def link_with_llvm(objects: Sequence[bytes]) -> int:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    for content in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(content))
    engine.finalize_object()
    address = engine.get_global_value_address(METHOD)
    engine.detach()
    return int(address)


def link(objects: Sequence[bytes]) -> int:
    """Link ELF files for x86-64, which spares a run LLVM's 50 ms and 50 MB. Their code holds only whole addresses."""
    image, exported, patches = bytearray(), dict[str, int](), list[tuple[int, int | str, int]]()
    for content in objects:
        _lay_out(content, image, exported, patches)

    system = ctypes.CDLL(None, use_errno=True)
    system.mmap.restype = ctypes.c_ssize_t
    size, private = ctypes.c_size_t(len(image)), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    start = system.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, private, -1, ctypes.c_long(0))
    if start == -1:
        raise MemoryError
    for place, symbol, addend in patches:
        if isinstance(symbol, str) and symbol not in exported:
            address = ctypes.addressof(ctypes.c_char.in_dll(system, symbol))
        else:
            address = start + (exported[symbol] if isinstance(symbol, str) else symbol)
        struct.pack_into("<q", image, place, address + addend)
    ctypes.memmove(start, bytes(image), len(image))
    if system.mprotect(ctypes.c_void_p(start), size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), "The system does not let fastcm run its compiled kernels")
    return int(start + exported[METHOD])


def _lay_out(content: bytes, image: bytearray, exported: dict[str, int], patches: list[Any]) -> None:
    """Append a file's sections to the image. Note its symbols, and the places that are to hold a symbol's address."""
    first, count = struct.unpack_from("<40xQ12xH", content)
    starts, bodies, tables = {}, [], []
    for number, header in enumerate(struct.iter_unpack("<4xIQ8xQQIIQ8x", content[first : first + 64 * count])):
        kind, flags, offset, size, linked, patched, alignment = header
        bodies.append(bytes(size) if kind == _NO_CONTENT else content[offset : offset + size])
        if kind in (_SYMBOLS, _RELOCATIONS):
            tables.append((kind, bodies[-1], linked, patched))
        elif flags & _IN_MEMORY and kind != _UNWINDING:
            image += bytes(-len(image) % max(alignment, 1))
            starts[number] = len(image)
            image += bodies[-1]

    # A symbol is a place in the image, or the name of one that lies elsewhere.
    symbols: list[int | str] = []
    for kind, body, linked, patched in sorted(tables):
        if kind == _SYMBOLS:
            for at, binding, section, value in struct.iter_unpack("<IBxHQ8x", body):
                name = bodies[linked][at : bodies[linked].index(0, at)].decode()
                symbols.append(starts[section] + value if section in starts else name)
                if section in starts and binding >> 4:
                    exported[name] = starts[section] + value
        elif patched in starts:
            for place, how, symbol, addend in struct.iter_unpack("<QIIq", body):
                if how != _ABSOLUTE_64:
                    raise NotImplementedError(f"A kernel has an ELF relocation of type {how}.")
                patches.append((starts[patched] + place, symbols[symbol], addend))
