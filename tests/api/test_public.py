"""The public names and signatures, which must keep working, and the examples that show them."""

import doctest
import inspect

import numpy as np
import pytest

import jittensor as jt

OPTIONS = "out=None, dtype=None, scale=None, bias=None, scale_dim=None"
MAKING = "(shape, dtype, *, device='cpu', layout=None, sizes=None, name='', pinned=False)"
SIGNATURES = {
    "copy": f"(x, *, dim_order=None, {OPTIONS}, progress=False)",
    "select": f"(x, dim, index, *, {OPTIONS})",
    "reshape": f"(x, shape, *, allowzero=None, {OPTIONS})",
    "permute": f"(x, dims, *, {OPTIONS}, progress=False)",
    "to_layout": f"(x, layout, *, source=None, sizes=None, {OPTIONS})",
    "rearrange": "(x, pattern, /, **axis_lengths)",
    "flip": f"(x, dims, *, {OPTIONS})",
    "rot90": f"(x, k=1, dims=(0, 1), *, {OPTIONS})",
    "diagonal": f"(x, offset=0, dim1=0, dim2=1, *, {OPTIONS})",
    "index_select": f"(x, dim, indices, *, {OPTIONS})",
    "concat": f"(arrays, dim=0, *, {OPTIONS})",
    "stack": f"(arrays, dim=0, *, {OPTIONS})",
    "pad": f"(x, widths, *, mode='constant', value=0, {OPTIONS})",
    "pad_stack": f"(arrays, *, value=0, shape=None, multiple_of=1, side='right', {OPTIONS})",
    "roll": f"(x, shifts, dims=None, *, {OPTIONS})",
    "tile": f"(x, reps, *, {OPTIONS})",
    "repeat": "(x, pattern, /, **axis_lengths)",
    "repeat_interleave": f"(x, repeats, dim, *, {OPTIONS})",
    "unfold": f"(x, dim, size, step, *, {OPTIONS})",
    "take_along_dim": f"(x, indices, dim, *, {OPTIONS})",
    "index_copy": "(target, dim, indices, source, *, scale=None, bias=None, scale_dim=None)",
    "getitem": "(x, key, *, out=None, dtype=None, scale=None, bias=None)",
    "setitem": "(target, key, source, *, scale=None, bias=None)",
    "pack": "(x, bits, dim=-1, *, bitorder='little', out=None)",
    "unpack": "(x, dtype, dim=-1, *, size=None, bitorder='little', out=None)",
    "quantize": "(x, dtype, *, scale, zero_point=0, block=None, pack_dim=None, "
    "bitorder='little', out=None)",
    "dynamic_quantize": "(x, dtype, *, block=None, method='absmax', scale_dtype='float32', "
    "pack_dim=None)",
    "dequantize": "(x, *, scale, zero_point=0, bias=None, codebook=None, block=None, packed=None, "
    "pack_dim=-1, size=None, bitorder='little', dtype=None, out=None)",
    "normalize": "(x, layout, *, mean=0, std=1, source=None, sizes=None, value_range=None, "
    "swap_rb=False, out=None, dtype=None)",
    "elementwise": "(function, *arrays, out=None, dtype=None)",
    "empty": MAKING,
    "zeros": MAKING,
    "from_dlpack": "(x, *, device=None, copy=None)",
    "from_buffer": "(buffer, shape, dtype, *, offset=0, strides=None, layout=None, sizes=None)",
    "plan": "(function, x, /, *args, **kwargs)",
    "devices": "()",
    "get_num_threads": "()",
    "set_num_threads": "(n)",
    "get_memory_limit": "()",
    "set_memory_limit": "(nbytes)",
    "warmup": "(*, levels=(), device='cpu')",
    "Tensor": "(data=None, *, layout=None, name='', sizes=None)",
    "Layout": "(text)",
    "Spec": "(shape, dtype, device='cpu', strides=None, layout=None, sizes=None)",
    "VectorView": "(sequence)",
}
FACTS = "shape strides dtype device ndim size nbytes layout sizes"
MEMBERS = {
    jt.Layout: "axis(letter) dimension(letter) shape(sizes)",
    jt.Plan: "output explain()",
    jt.Spec: FACTS,
    jt.Tensor: f"""{FACTS} name data_ptr is_contiguous is_external readonly T mT
        select(dim,index) narrow(dim,start,length) permute(dims=(),*more) flip(dims)
        transpose(a=None,b=None) squeeze(dim=None,*,axis=None)
        unsqueeze(dim) expand(shape,*more) split(size_or_sizes,dim=0)
        reshape(shape,*more,allowzero=None,copy=None) flatten() contiguous() to(device)
        astype(dtype) to_layout(layout) set_external_data(shape,dtype,buffer) stop_sharing()
        resize(shape,dtype=None) clone() move() numpy() tolist() item() equals(other)
        unfold(dim,size,step)""",
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "unknown")]
    return str(inspect.Signature(bare))


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_formats():
    result = "dtype=None, out=None)"
    assert {name: signature(getattr(jt.weights, name)) for name in public_names(jt.weights)} == {
        "from_gguf": f"(data, kind, *, {result}",
        "to_gguf": "(x, kind)",
        "from_gptq": f"(qweight, qzeros, scales, g_idx=None, *, bits=4, zero_offset=1, {result}",
        "from_awq": f"(qweight, qzeros, scales, *, {result}",
        "from_nf4": f"(data, absmax, shape, *, block=64, {result}",
        "from_nvfp4": f"(data, scale, global_scale, *, {result}",
    }


def test_the_namespace():
    assert public_names(jt) == {*SIGNATURES, "DeviceError", "Plan", "numpy", "weights"}
    assert set(jt.__all__) == public_names(jt) - {"numpy"} | {"__version__"}
    assert {name: signature(getattr(jt, name)) for name in SIGNATURES} == SIGNATURES


@pytest.mark.parametrize("cls", MEMBERS)
def test_the_members(cls):
    members = {name: getattr(cls, name) for name in public_names(cls)}
    assert all(member.__doc__ for member in members.values())
    spelled = {
        name + (signature(member).replace(" ", "") if callable(member) else "")
        for name, member in members.items()
    }
    assert spelled == set(MEMBERS[cls].split())


WITHOUT_EXAMPLES = {"DeviceError", "Plan", "warmup"}


@pytest.mark.parametrize("name", sorted(public_names(jt)))
def test_docstring_examples(name):
    thing, runner = getattr(jt, name), doctest.DocTestRunner()
    members = [getattr(thing, n) for n in public_names(thing)] if thing in MEMBERS else []
    for documented in thing, *members:
        names = {"jt": jt, "np": np}
        runner.run(doctest.DocTestParser().get_doctest(documented.__doc__, names, name, None, 0))
    assert not runner.failures
    assert runner.tries or name in WITHOUT_EXAMPLES or name.startswith(("get_", "set_"))
