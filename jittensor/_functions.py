# Written by scripts/make_stubs.py. Do not edit.
"""Leads an editor from the overloads in the stub beside this to the docstrings."""

from jittensor._ops.concat import concat as concat
from jittensor._ops.copy import copy as copy
from jittensor._ops.dequantize import dequantize as dequantize
from jittensor._ops.diagonal import diagonal as diagonal
from jittensor._ops.dynamic_quantize import dynamic_quantize as dynamic_quantize
from jittensor._ops.flip import flip as flip
from jittensor._ops.getitem import getitem as getitem
from jittensor._ops.index_copy import index_copy as index_copy
from jittensor._ops.index_select import index_select as index_select
from jittensor._ops.normalize import normalize as normalize
from jittensor._ops.pack import pack as pack
from jittensor._ops.pad import pad as pad
from jittensor._ops.pad_stack import pad_stack as pad_stack
from jittensor._ops.permute import permute as permute
from jittensor._ops.quantize import quantize as quantize
from jittensor._ops.rearrange import rearrange as rearrange
from jittensor._ops.repeat import repeat as repeat
from jittensor._ops.repeat_interleave import repeat_interleave as repeat_interleave
from jittensor._ops.reshape import reshape as reshape
from jittensor._ops.roll import roll as roll
from jittensor._ops.rot90 import rot90 as rot90
from jittensor._ops.select import select as select
from jittensor._ops.setitem import setitem as setitem
from jittensor._ops.stack import stack as stack
from jittensor._ops.take_along_dim import take_along_dim as take_along_dim
from jittensor._ops.tile import tile as tile
from jittensor._ops.to_layout import to_layout as to_layout
from jittensor._ops.unfold import unfold as unfold
from jittensor._ops.unpack import unpack as unpack
