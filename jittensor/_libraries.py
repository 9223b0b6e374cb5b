"""Tells the layers below which libraries' arrays there are. Each adapter loads on first use."""

from jittensor._arrays.kind import Kind
from jittensor._arrays.kinds import register, register_library, register_trait
from jittensor._call.call import call
from jittensor._interop.datasets import DatasetKind, is_dataset
from jittensor._interop.torch.dynamo_stubs import keep_methods_out_of_graph, keep_out_of_graph
from jittensor._tensor.tensor import Tensor, TensorKind


def _pytorch() -> Kind:
    from jittensor._interop.torch.kind import TrackedKind

    return TrackedKind()


def _symbols() -> Kind:
    from jittensor._interop.torch.kind import SymbolKind

    return SymbolKind()


def _fx() -> Kind:
    raise TypeError(
        "torch.fx.symbolic_trace gives no shapes: trace with torch.export or make_fx, or make "
        "the call in a function that is marked with torch.fx.wrap"
    )


def _jax() -> Kind:
    from jittensor._interop.jax import JaxKind

    return JaxKind()


def _dask() -> Kind:
    from jittensor._interop.dask.graph import DaskKind

    return DaskKind()


def _xarray() -> Kind:
    from jittensor._interop.xarray import XarrayKind

    return XarrayKind()


Kind.on_gpu = TensorKind()
keep_out_of_graph(call)
keep_methods_out_of_graph(Tensor)
register(Tensor, Kind.on_gpu)
register_library("torch", "Tensor", _pytorch)
register_library("torch", "SymInt", _symbols)
register_library("torch", "SymFloat", _symbols)
register_library("torch.fx", "Proxy", _fx)
register_library("jax", "Array", _jax)
register_library("dask.array", "Array", _dask)
register_library("xarray", "DataArray", _xarray)
register_library("xarray", "Variable", _xarray)
register_trait(is_dataset, DatasetKind())
