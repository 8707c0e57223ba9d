"""The sample logs are written for these tests, in the forms that real tools print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm_runners.protocol import signatures
from farm_runners.protocol.diagnostics import own_lines

pytestmark = pytest.mark.quick

LLVM_STACK = """\
PLEASE submit a bug report to the project and include the crash backtrace.
Stack dump:
0.\tProgram arguments: {home}/bin/my-opt {home}/in.mlir --fold
 #0 0x{pc}10 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) {home}/Signals.inc:{n}:13
 #1 0x{pc}20 SignalHandler(int, siginfo_t*, void*) Signals.cpp:0:0
 #2 0x{pc}30 (/lib/x86_64-linux-gnu/libc.so.6+0x{n})
 #3 0x{pc}40 abort ./stdlib/abort.c:81:7
 #4 0x{pc}44 XXH3_len_0to16_64b(unsigned char const*, unsigned long) xxhash.cpp:0:0
 #4 0x{pc}48 mlir::StorageUniquer::getParametricStorageTypeImpl(mlir::TypeID) ({home}/bin/my-opt+0x{n})
 #4 0x{pc}50 mlir::Value::getType() const {home}/Value.h:{n}:3
 #5 0x{pc}60 decltype(auto) llvm::cast<mlir::ShapedType, mlir::Type>(mlir::Type&) {home}/Casting.h:{n}:3
 #6 0x{pc}70 void llvm::SmallVectorImpl<long>::append<long const*, void>(long const*, long const*) ({home}/bin/my-opt+0x{n})
 #7 0x{pc}80 (anonymous namespace)::FoldTiles::matchAndRewrite(mlir::Operation*, mlir::PatternRewriter&) const Fold.cpp:0:0
 #8 0x{pc}90 mlir::PatternApplicator::matchAndRewrite(mlir::Operation*)::$_0::operator()() const ({home}/bin/my-opt+0x{n})
"""
SAMPLES = {
    'assertion `rank > 0 && "scalar"` failed in tiles::sizesOf': (
        "my-opt: {home}/Tiles.cpp:{n}: llvm::SmallVector<long int> tiles::sizesOf(mlir::Value):"
        ' Assertion `rank > 0 && "scalar"\' failed.\n' + LLVM_STACK
    ),
    "assertion `__n < this->size()` failed in FoldTiles::matchAndRewrite": (
        "{home}/c++/12/bits/stl_vector.h:{n}: reference std::vector<_Tp>::operator[](size_type)"
        " [with _Tp = int]: Assertion '__n < this->size()' failed.\n" + LLVM_STACK
    ),
    "LLVM ERROR: Cannot select: 0x_: f16 = fsin %_": "LLVM ERROR: Cannot select: 0x{pc}: f16 = fsin %{n}\n",
    "UNREACHABLE: unhandled layout in FoldTiles::matchAndRewrite": (
        "unhandled layout\nUNREACHABLE executed at {home}/Layout.cpp:{n}!\n" + LLVM_STACK
    ),
    "uncaught std::out_of_range: Shapes.cpp -> no dimension in ShapePass::runOnOperation": (
        "terminate called after throwing an instance of 'std::out_of_range'\n"
        "  what():  Shapes.cpp:{n} -> no dimension\n"
        "#0  0x{pc}01 in raise () from /lib64/libc.so.6\n"
        "#1  0x{pc}02 in __cxxabiv1::__cxa_throw (obj=<optimized out>, tinfo=0x{pc}) at {home}/eh_throw.cc:98\n"
        "#2  0x{pc}03 in ShapePass::runOnOperation (this=0x{pc}) at {home}/Shapes.cpp:{n}\n"
    ),
    "LLVM ERROR: no type for: tile.pack in tiles::Packer::rewrite": (
        'LLVM ERROR: no type for:\n"tile.pack"(...) {{}} : (tensor<4xf32>) -> ( ??? )\n\n'
        "[{n}] signal 6 (-6): Aborted\n"
        "abort at /lib/x86_64-linux-gnu/libc.so.6 (unknown line)\n"
        "_ZN4llvm18report_fatal_errorERKNS_5TwineEb at {home}/libx.so (unknown line)\n"
        "_ZN5tiles6PackOp5buildEv at {home}/libx.so (unknown line)\n"
        "_ZNK5tiles6Packer7rewriteEPi at {home}/libx.so (unknown line)\n"
        "run! at {home}/Pass.jl:{n} [inlined]\n"
    ),
    "SIGSEGV in FoldTiles::matchAndRewrite < mlir::PatternApplicator::matchAndRewrite": LLVM_STACK,
    "SIGSEGV in tiles::fold": (
        "Stack dump without symbol names (ensure you have llvm-symbolizer in your PATH):\n"
        "0  libLLVM.so 0x{pc}01 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) + {n}\n"
        "1  libc.so.6  0x{pc}02\n"
        "2  libtiles.so 0x{pc}03 _ZN5tiles4foldEv + {n}\n"
    ),
    "SIGSEGV in my-opt": "Stack dump:\n #0 0x{pc}01 ({home}/my-opt+0x{n})\n #1 0x{pc}02 ({home}/my-opt+0x1{n})\n #2 0x{pc}03 call_init ./csu/../csu/libc-start.c:128:20\n",
    "SIGSEGV in kernels.py:launch": (
        "Fatal Python error: Segmentation fault\n\nCurrent thread 0x{pc} (most recent call first):\n"
        '  File "{home}/kernels.py", line {n} in launch\n'
        '  File "{home}/farm_runners/serving.py", line {n} in perform\n'
    ),
    "Check failed: shape.IsArray()": "F1225 10:00:00.{n} {n} layout.cc:{n}] Check failed: shape.IsArray()\n",
    "error: operand #0 of %_ does not dominate this use": (
        "{home}/in.mlir:3:1: warning: unrelated\n"
        "{home}/in.mlir:{n}:8: error: operand #0 of %v{n} does not dominate this use\n"
        "  %v{n} = tile.pack %x\n       ^\n"
    ),
}
ERRORS = {
    "error: 'tile.pack' op needs a static shape": (
        "{home}/in.mlir:{n}:8: error: 'tile.pack' op needs a static shape\n  %{n} = tile.pack\n   ^\n"
        '{home}/in.mlir:{n}:8: note: see current operation: %{n} = "tile.pack"() : () -> i1\n'
    ),
    "error: too deep": 'loc(fused["jit(f)/add"("{home}/f.py":{n}:0), "g"]): error: too deep\n',
    "error: expected ')'": "MLIRError: Unable to parse module assembly:\nerror: \"-\":{n}:4: expected ')'",
    "error: failed to legalize operation 'torch.operator': onnx.Foo": (
        "in.mlir:{n}:1: error: failed to legalize operation 'torch.operator': %{n} ="
        ' "torch.operator"(%arg0) <{{name = "onnx.Foo"}}> : (!torch.vtensor<[{n}],f32>) -> ()'
    ),
    "error: failed to legalize operation 'tile.pack'": (
        "in.mlir:{n}:1: error: failed to legalize operation 'tile.pack': %{n} ="
        ' "tile.pack"(%arg0) : (tensor<{n}xf32>) -> ()'
    ),
    "RuntimeError: cannot open for reading": "RuntimeError: cannot open '{home}/a.bin' for reading; ",
    "TypeError: cannot add <Tracer at 0x_>": "TypeError: cannot add <Tracer at 0x{pc}>\nWhile executing {home}/f.py",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "RuntimeError: {home}/cuda.c:{n}: INTERNAL; stream 0x{pc}: CUDA_ERROR_ILLEGAL_ADDRESS",
}
HOSTS = [
    {"home": "/home/a/llvm", "pc": "00007f12ab34", "n": 17},
    {"home": "/ci/build-2/x.y", "pc": "000055d0c0ff", "n": 4096},
]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("signature", SAMPLES)
def test_a_crash_has_one_name_on_every_host(signature, host):
    assert signatures.of_crash(SAMPLES[signature].format(**host), "SIGSEGV", "my-opt") == signature


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("signature", ERRORS)
def test_an_error_has_one_name_on_every_host(signature, host):
    assert signatures.of_error(ERRORS[signature].format(**host), "none") == signature


def test_long_faults_that_differ_only_at_their_ends_stay_apart():
    one, other = (signatures.of_error(f"error: {'word ' * 100}{end}", "") for end in "ab")
    assert one != other and len(one) <= signatures.LONGEST


def test_a_tools_own_words_leave_out_what_it_echoes():
    log = ERRORS["error: 'tile.pack' op needs a static shape"].format(**HOSTS[0])
    assert own_lines(log + '  "tile.yield"() : () -> ()\n}) : () -> ()\n') == [
        "error: 'tile.pack' op needs a static shape"
    ]


@given(
    st.lists(
        st.sampled_from([*'\n\r\0\x1b(<"/%: ^', "error: ", "#1 0x1 ", "_Z", "LLVM ERROR: "])
        | st.text()
    )
)
def test_any_output_gives_one_printable_line(pieces):
    log = "".join(pieces)
    for signature in (signatures.of_crash(log, "SIGABRT", "t"), signatures.of_error(log, "t")):
        assert signature and signature.isprintable() and len(signature) <= signatures.LONGEST


@pytest.mark.parametrize("trailer", ["", "compilation failed\n", "took 1.25 s\n"])
def test_a_banner_is_no_signature(trailer):
    def signature(words, version="1.2"):
        return signatures.of_log(f"my-opt {version}, reading input\n{words}\n{trailer}", "")

    faults = ["cannot tile this loop", "ran out of registers", "too many dimensions", "ERROR: no"]
    assert len(set(map(signature, faults))) == len(faults)
    assert all(signature(words) == signature(words, "1.30") for words in faults)


def test_a_first_line_that_names_the_fault_is_still_the_signature():
    assert (
        signatures.of_log("cannot open the plan\nusage: my-opt FILE", "") == "cannot open the plan"
    )


def test_exceptions_that_differ_only_in_a_later_line_stay_apart():
    def signature(later):
        return signatures.of_error(f"RuntimeError: lowering failed\n\n  {later}\nSee the log.", "")

    faults = ["no rule for aten.foo", "no rule for aten.bar", "f16 is illegal", "f64 is illegal"]
    assert len(set(map(signature, faults))) == len(faults)
    assert signature(faults[0]).startswith("RuntimeError: lowering failed +#")


@pytest.mark.parametrize(
    "later",
    [
        "cannot read {home}/a.bin at 0x{pc}, after {n} tries",
        "no kernel for tensor<{n}x3xf32> in add_{n}, from tmpab{n}_xyz",
        "in the graph\nWhile executing %add : [num_users=1] = add(x{n})",
    ],
)
def test_later_lines_are_the_same_on_every_host(later):
    texts = (f"RuntimeError: failed\n{later.format(**host)}" for host in HOSTS)
    assert len({signatures.of_error(text, "") for text in texts}) == 1


def test_a_commands_traceback_is_an_exception_too():
    log = (
        'Traceback (most recent call last):\n  File "c.py", line 1, in f\n    g()\nValueError: no\n'
    )
    assert signatures.of_log(f"{log}tiles\n", "") != signatures.of_log(f"{log}loops\n", "")


@pytest.mark.parametrize("text", ["<b>bold</b> is no type", "x/2.0 is not 1/3.5.", "a</ns.tag>"])
def test_what_only_looks_like_a_path_is_kept(text):
    assert signatures.of_error(f"error: {text} in </usr/lib/x.so>", "") == f"error: {text} in <>"
