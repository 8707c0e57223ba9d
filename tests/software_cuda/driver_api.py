"""Drives the software device as IREE does, through cuGetProcAddress."""

import ctypes
import itertools
import subprocess
import sysconfig
from ctypes import byref, c_char_p, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from farm_runners.software_cuda.library import SoftwareDriver

PTXAS = Path(sysconfig.get_path("purelib"), "nvidia/cuda_nvcc/bin/ptxas")
HEADER = ".version 8.7\n.target sm_90\n.address_size 64\n"
POISON = 0xCDCDCDCD


class Refused(Exception):
    """A driver call failed. Its text is the name of the status."""


def kernel(body, parameters=0, name="k", directives=""):
    """Parameter i is in %arg<i>. The thread's index is %t in its block, and %i in the grid."""
    declared = ", ".join(f".param .u64 arg{at}" for at in range(parameters))
    loads = "".join(f"ld.param.u64 %arg{at}, [arg{at}];\n" for at in range(parameters))
    return f""".visible .entry {name}({declared}) {directives} {{
.reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %i; .reg .b64 %rd<8>, %arg<16>;
mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x; mov.u32 %r0, %ntid.x; mad.lo.u32 %i, %i, %r0, %t;
{loads}{body}
ret;
}}
"""


def combinations(*columns):
    """Every choice of one value from each column, as columns again."""
    return [list(column) for column in zip(*itertools.product(*columns), strict=True)]


class Device(SoftwareDriver):
    def __init__(self, path):
        super().__init__(path)
        self._lookup = ctypes.CDLL(str(path)).cuGetProcAddress
        self._valid = {}

    def status(self, name, *arguments):
        address = c_void_p()
        assert self._lookup(name.encode(), byref(address), 11030, c_uint64(0)) == 0
        wide = [c_uint64(one) if isinstance(one, int) else one for one in arguments]
        return ctypes.CFUNCTYPE(ctypes.c_int)(address.value)(*wide)

    def call(self, name, *arguments):
        if status := self.status(name, *arguments):
            words = c_char_p()
            self.status("cuGetErrorName", status, byref(words))
            raise Refused(words.value.decode())

    def get(self, name, *arguments):
        """For a call whose first argument takes its result."""
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return result.value

    def reset(self):
        self.call("cuDevicePrimaryCtxReset", 0)

    @property
    def fault_kind(self):
        return self._report("software_cuda_fault_kind")

    def upload(self, array):
        array = np.ascontiguousarray(array)
        address = self.get("cuMemAlloc", array.nbytes)
        self.call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, 0)
        return address

    def download(self, address, count, dtype=np.uint32):
        array = np.empty(count, dtype)
        self.call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, 0)
        return array

    def load(self, source):
        return self.get("cuModuleLoadDataEx", source.encode(), 0, 0, 0)

    def function(self, body, parameters=0, before="", directives=""):
        """Loads a kernel whose PTX is valid. `before` goes at the top of its module."""
        siblings = self._valid.setdefault(before, [])
        siblings.append(kernel(body, parameters, f"k{len(siblings)}", directives))
        module = self.load(HEADER + before + kernel(body, parameters, "k", directives))
        return self.get("cuModuleGetFunction", module, b"k")

    def launch(self, function, *arguments, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
        values = [c_uint64(argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", function, *grid, *block, shared, 0, pointers, 0)
        self.call("cuCtxSynchronize")

    def run(self, body, *arguments, before="", threads=1, blocks=1, shared=0):
        function = self.function(body, len(arguments), before)
        self.launch(function, *arguments, grid=(blocks, 1, 1), block=(threads, 1, 1), shared=shared)

    def compute(self, body, results, *sources, threads=None, before="", shared=0):
        """Runs `body` with each source's column in %s0, %s1, ..., and gives the bits of %d0, ...

        `results` and each source's first item are widths in bits, of which 1 is a predicate. Each
        row is one thread. Without `threads`, a block has one thread.
        """
        rows = len(sources[0][1]) if sources else threads
        head, tail, buffers = "mul.wide.u32 %rd7, %i, 8;\n", "", []
        for at, (bits, column) in enumerate(sources):
            head += f"add.u64 %rd6, %arg{at}, %rd7;\n"
            if bits == 1:
                head += f".reg .pred %s{at}; ld.u32 %r0, [%rd6]; setp.ne.u32 %s{at}, %r0, 0;\n"
            else:
                head += f".reg .b{bits} %s{at}; ld.b{bits} %s{at}, [%rd6];\n"
            buffers.append(self.upload(np.array([int(x) % 2**64 for x in column], np.uint64)))
        for at, bits in enumerate(results):
            head += f".reg .{'pred' if bits == 1 else f'b{bits}'} %d{at};\n"
            tail += f"add.u64 %rd6, %arg{len(buffers)}, %rd7;\n"
            if bits == 1:
                tail += f"selp.u32 %r0, 1, 0, %d{at}; st.u32 [%rd6], %r0;\n"
            else:
                tail += f"st.b{bits} [%rd6], %d{at};\n"
            buffers.append(self.upload(np.zeros(rows, np.uint64)))
        shape = {"threads": threads or 1, "blocks": rows // (threads or 1), "shared": shared}
        self.run(f"{head}{body}\n{tail}", *buffers, before=before, **shape)
        return [self.download(one, rows, np.uint64).tolist() for one in buffers[len(sources) :]]

    def check(self, instruction, bits, expected, *sources):
        """Holds an instruction to `expected`, a function of its sources, on all combinations."""
        columns = combinations(*(values for _, values in sources))
        operands = "".join(f", %s{at}" for at in range(len(sources)))
        given = [(width, column) for (width, _), column in zip(sources, columns, strict=True)]
        [got] = self.compute(f"{instruction} %d0{operands};", [bits], *given)
        for result, *row in zip(got, *columns, strict=True):
            wanted = int(expected(*row)) % 2**bits
            assert result == wanted, f"{instruction} {[*map(hex, row)]}: {result:#x} != {wanted:#x}"

    def assemble(self, folder):
        for before, kernels in self._valid.items():
            (folder / "test.ptx").write_text(HEADER + before + "".join(kernels))
            command = [PTXAS, "-arch=sm_90", "-O0", "test.ptx", "-o", "test.cubin"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
