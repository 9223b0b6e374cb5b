"""Turns one member of the catalogue into an object file for a processor.

Numba compiles only for the processor that it runs on, and its cache needs Numba to load. So we
take a function's LLVM code from Numba, give it a C entry point, and optimise that for our target.
"""

import functools
import hashlib
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64, Builder, Routine, Value
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.kernel import Kernel, MachineCode

ENTRY = "entry"
"""The name of the one function that a kernel's module exports."""


def compile_kernel(kernel: Kernel, host: Host) -> MachineCode:
    """Return a kernel's object file for a processor."""
    return emitted(*optimised(kernel, host))


def built(kernel: Kernel, host: Host) -> Callable[..., Any] | Routine:
    """Return what a kernel's module builds: an `njit` function, a `partial` of one, or a routine.

    The keywords of a partial become constants. A routine among them is passed as its address.
    """
    module = importlib.import_module(f"jittensor_kernels.{kernel.module}")
    function: Callable[..., Any] | Routine = module.build(host, *kernel.variant)
    return function


def emitted(module: Any, machine: Any) -> MachineCode:
    """Return the object file of a module. Kernels share one linker, so each gets its own symbol."""
    symbol = f"jittensor_{hashlib.sha256(module.as_bitcode()).hexdigest()[:32]}"
    module.get_function(ENTRY).name = symbol
    values = (*module.functions, *module.global_variables)
    declared = [value.name for value in values if value.is_declaration]
    imports = tuple(name for name in declared if not name.startswith("llvm."))
    return MachineCode(symbol, imports, bytes(machine.emit_object(module)))


def optimised(kernel: Kernel, host: Host) -> tuple[Any, Any]:
    """Return a kernel's LLVM module, and the target machine that it is for."""
    machine = _target_machine(host)
    module, *others = map(llvm.parse_assembly, _llvm_texts(built(kernel, host)))
    for part in module, *others:
        part.triple, part.data_layout = host.triple, str(machine.target_data)
    for part in others:
        module.link_in(part)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Vector code is written out where it is wanted. Elsewhere it only makes short loops slow.
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module, machine


def _llvm_texts(function: Callable[..., Any] | Routine) -> list[str]:
    """Return a module that defines the entry point, and Numba's module if that calls into it."""
    module = ir.Module()
    if isinstance(function, Routine):
        emit.define(module, ENTRY, function)
        return [str(module)]
    from jittensor_kernels.cpu.jit import internals

    bound = functools.partial(function)
    compiled: Any = bound.func
    names = list(inspect.signature(compiled.py_func).parameters)
    free = [name for name in names if name not in bound.keywords]

    def call(builder: Builder, *arguments: Value) -> Value:
        words = dict(zip(free, arguments, strict=True))
        for name, constant in bound.keywords.items():
            if isinstance(constant, Routine):
                routine = emit.define(module, f"routine.{name}", constant)
                routine.attributes.add("alwaysinline")
                words[name] = builder.ptrtoint(routine, I64)
            else:
                words[name] = I64(int(constant))
        return internals.emit_call(builder, compiled, [words[name] for name in names])

    emit.define(module, ENTRY, Routine(call, len(free)))
    return [str(module), compiled.inspect_llvm(compiled.signatures[0])]


def _target_machine(host: Host) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(host.triple).create_target_machine(
        cpu=host.name,
        features=",".join(f"+{feature}" for feature in sorted(host.features)),
        opt=3,
        reloc="static" if host.is_x86 else "default",
        jit=True,
    )
