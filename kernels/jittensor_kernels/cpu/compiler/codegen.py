"""Links one kernel's functions, and optimises them into object code for a processor."""

import contextlib
import gc
import hashlib
import importlib
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from jittensor_kernels.cpu import emit
from jittensor_kernels.cpu.emit import I64
from jittensor_kernels.cpu.host import Host
from jittensor_kernels.cpu.jit import Blank, Helper, Native
from jittensor_kernels.cpu.kernel import Kernel, MachineCode

ENTRY = "entry"
"""The name of the one function that a kernel's module exports."""


def compile_kernel(kernel: Kernel, host: Host) -> MachineCode:
    """Return a kernel's object file for a processor."""
    return emitted(*optimised(kernel, host))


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
    with _collector_paused():
        family = importlib.import_module(f"jittensor_kernels.{kernel.module}")
        texts = _texts(family.build(host, *kernel.variant))
    machine = _target_machine(host)
    module = llvm.parse_assembly("")
    module.triple, module.data_layout = host.triple, str(machine.target_data)
    for text in texts:
        part = llvm.parse_assembly(text)
        part.triple, part.data_layout = module.triple, module.data_layout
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


def _texts(native: Native) -> list[str]:
    """Return the entry point with the blanks filled in, and every function that it reaches."""
    entry = native.entry
    reached = [entry] if isinstance(entry, Helper) else []
    blanks: dict[Blank, int] = {} if reached else {entry: native.arguments}
    for function in reached:
        reached += [callee for callee in function.translation.callees if callee not in reached]
        blanks |= function.translation.blanks

    module = ir.Module()
    for blank, count in blanks.items():
        builder, filling = _define(module, blank.symbol, count), native.blanks[blank]
        builder.function.attributes.add("alwaysinline")
        arguments = builder.function.args
        _return(builder, filling(builder, *arguments) if callable(filling) else I64(int(filling)))
    builder = _define(module, ENTRY, len(entry.signature.args) if reached else native.arguments)
    if reached:
        _return(builder, entry.emit_call(builder, *builder.function.args))
    else:
        _return(builder, emit.call(builder, entry.symbol, I64, *builder.function.args))
    return [str(module), *[function.translation.text for function in reached]]


def _define(module: Any, name: str, arguments: int) -> Any:
    function = ir.Function(module, ir.FunctionType(I64, [I64] * arguments), name)
    return ir.IRBuilder(function.append_basic_block())


def _return(builder: Any, value: Any) -> None:
    builder.ret(value if getattr(value, "type", None) == I64 else I64(0))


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


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that collecting them as it goes takes a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
