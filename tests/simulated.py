"""A device that computes on the CPU, but keeps an accelerator's rules: `pytest --device simulated`.

Its tensors do not mix with the CPU's, but for single numbers and indices, as in CUDA. It has random
numbers of its own, and autocast halves its matrix products. It cannot be taken out of a process
again, so its tests run in their own. `traffic` lists what would stall a real one.
"""

import traceback
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.utils import _pytree as pytree
from torch.utils import backend_registration

from cb_ppl.core import arrays

NAME = "simulated"
aten = torch.ops.aten
_TRANSFERS = aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_LIBRARIES = []  # a library's kernels go when it does
_RECORDS = []


@dataclass
class Traffic:
    """Each event, as its operation and the lines that led to it."""

    waits: list[str] = field(default_factory=list)
    """The host needed a value, or a shape that depends on values."""
    uploads: list[str] = field(default_factory=list)
    """Copies from the host. Single numbers that a kernel takes as its arguments are none."""


@contextmanager
def traffic():
    _RECORDS.append(Traffic())
    try:
        yield _RECORDS[-1]
    finally:
        _RECORDS.pop()


def _note(kind, operation):
    for record in _RECORDS:
        frames = [frame for frame in traceback.extract_stack() if frame.filename != __file__]
        places = [f"{frame.name}:{frame.lineno}" for frame in frames[-4:]]
        getattr(record, kind).append(f"{operation} in {' > '.join(places)}")


class Module(backend_registration._DummyBackendModule):
    """What `torch.cuda` is for CUDA."""

    generator = torch.Generator()

    def manual_seed(self, seed):
        self.generator.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    @contextmanager
    def drawing(self):
        with torch.random.fork_rng([], device_type="cpu"):
            torch.set_rng_state(self.get_rng_state())
            yield
            self.set_rng_state(torch.get_rng_state())


MODULE = Module()


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=f"{NAME}:0", **layout
        )
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"{self.held} on the {NAME} device"

    def __reduce_ex__(self, protocol):
        return OnDevice, (self.held,)

    def tolist(self):
        _note("waits", "tolist")
        return self.held.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert {NAME} device type tensor to numpy.")
        _note("waits", "numpy")
        return self.held.numpy(force=True).copy()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, *args, **kwargs or {})


def _run(operation, *args, **kwargs):
    tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    _check_devices(operation, tensors, args)
    leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    _note_traffic(operation, args, leaves)
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    inner, options = pytree.tree_map_only(OnDevice, lambda x: x.held, (args, kwargs))
    is_random = torch.Tag.nondeterministic_seeded in operation.tags
    with MODULE.drawing() if is_random else nullcontext():
        result = operation(*inner, **options)
    given = {id(getattr(x, "held", x)): x for x in tensors} if operation._schema.is_mutable else {}

    def placed(x):
        if id(x) in given:
            return given[id(x)]
        return x if leaves else OnDevice(x)

    return pytree.tree_map_only(torch.Tensor, placed, result)


def _check_devices(operation, tensors, args):
    if operation.overloadpacket in _TRANSFERS:
        return
    strays = [x for x in tensors if not isinstance(x, OnDevice)]
    if operation.overloadpacket in _INDEXING and isinstance(args[0], OnDevice):
        strays = [x for x in strays if not any(x is index for index in args[1])]
    writes_to_cpu = operation._schema.is_mutable and any(x is args[0] for x in strays)
    takes_numbers = torch.Tag.pointwise in operation.tags or operation.overloadpacket in _INDEXING
    takes_numbers |= "fill" in operation.name() or "_foreach" in operation.name()
    if writes_to_cpu or any(x.ndim or not takes_numbers for x in strays):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}.")


def _note_traffic(operation, args, leaves):
    if operation.overloadpacket is aten.copy_:
        to_device, from_device = (isinstance(x, OnDevice) for x in args[:2])
        if to_device != from_device:
            _note("uploads" if to_device else "waits", operation)
    elif operation.overloadpacket in _INDEXING:
        for index in args[1]:
            if isinstance(index, OnDevice) and index.dtype == torch.bool:
                _note("waits", operation)
            elif index is not None and not isinstance(index, OnDevice):
                _note("uploads", operation)
    elif leaves or _READS_VALUES.intersection(operation.tags):
        _note("waits", operation)


def _upload(source, target, non_blocking=False):
    """`torch.tensor` copies with Python's dispatch turned off."""
    _note("uploads", "tensor")
    target.held.copy_(source)
    return target


def _halved(operation, *args):
    half = torch.get_autocast_dtype(NAME)
    with torch.autocast(NAME, enabled=False):
        return operation(*pytree.tree_map_only(torch.Tensor, lambda x: x.to(half), args))


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, MODULE)
    kernels, defaults = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _LIBRARIES.extend([kernels, defaults])
    factories = [aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default]
    factories += [aten.arange.default, aten.arange.start, aten.arange.start_step]
    factories += [aten.eye.default, aten.eye.m, aten._efficientzerotensor.default]
    for factory in factories:
        kernels.impl(factory, partial(_run, factory), "PrivateUse1")
    kernels.impl("_copy_from", _upload, "PrivateUse1")
    defaults.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for product in (aten.matmul.default, aten.mm.default, aten.linear.default):
        kernels.impl(product, partial(_halved, product), "AutocastPrivateUse1")

    # A real device's tensors are plain ones, and take the tuned paths.
    is_subclassed = arrays.is_subclassed
    arrays.is_subclassed = lambda x: type(x) is not OnDevice and is_subclassed(x)
