description: Faults of earlier IREE releases. Every job passes on 3.14.0.
defaults:
  frontend: mlir
  targets: [iree-cpu]
  tags: [proof]
cases:
  - name: reverse_a_slice
    link: https://github.com/iree-org/iree/issues/23637
    frontend: stablehlo
    source: |
      func.func @main(%x: tensor<3x7x4xf32>) -> tensor<3x3x4xf32> {
        %window = stablehlo.slice %x [0:3, 2:5, 0:4] : (tensor<3x7x4xf32>) -> tensor<3x3x4xf32>
        %flipped = stablehlo.reverse %window, dims = [1] : tensor<3x3x4xf32>
        return %flipped : tensor<3x3x4xf32>
      }
    inputs:
      - {shape: [3, 7, 4], dtype: f32, start: 1}

  - name: sum_over_an_empty_dim
    link: https://github.com/iree-org/iree/pull/24949
    source: |
      func.func @main(%x: !torch.vtensor<[3,0,5],f32>) -> !torch.vtensor<[3,1,5],f32> {
        %one = torch.constant.int 1
        %keep = torch.constant.bool true
        %none = torch.constant.none
        %dims = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
        %s = torch.aten.sum.dim_IntList %x, %dims, %keep, %none : !torch.vtensor<[3,0,5],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[3,1,5],f32>
        return %s : !torch.vtensor<[3,1,5],f32>
      }
    inputs:
      - {shape: [3, 0, 5], dtype: f32}
    reference: {outputs: [3x1x5xf32=0]}

  - name: unranked_is_refused
    link: https://github.com/iree-org/iree/issues/24846
    source: |
      func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
        %y = arith.negf %x : tensor<*xf32>
        return %y : tensor<*xf32>
      }
    expect: {error: unranked tensor types are not supported}
  - name: sort_each_row
    link: https://github.com/iree-org/iree/issues/20358
    frontend: stablehlo
    targets: [iree-cuda]
    source: |
      func.func @main(%rows: tensor<2x5xi32>) -> tensor<2x5xi32> {
        %sorted = "stablehlo.sort"(%rows) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %before = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %before : tensor<i1>
        }) {dimension = 1 : i64} : (tensor<2x5xi32>) -> tensor<2x5xi32>
        return %sorted : tensor<2x5xi32>
      }
    inputs: [2x5xi32=9 4 7 1 3 2 8 6 0 5]

known:
  - case: sort_each_row
    target: iree-cuda-sim
    versions: &racing {iree-base-compiler: ">=3.0,<3.4"}
    status: crash
    stage: execute
    match: ^race between lanes in global memory in kernel sort$
    reason: &every_thread every thread of a block sorts the same row in place
  - case: sort_each_row
    target: iree-cuda
    versions: *racing
    status: mismatch
    stage: compare
    strict: false  # a card loses the race only now and then
    reason: *every_thread
  - case: reverse_a_slice
    versions: {iree-base-compiler: ">=3.3,<3.11"}
    status: mismatch
    stage: compare
    match: "output 0: wrong value"
    within: {elements: 24}
    reason: the reverse of a slice holds wrong elements
  - case: sum_over_an_empty_dim
    versions: {iree-base-compiler: ">=3.2,<3.13"}
    status: crash
    stage: compile
    match: SIGFPE
    reason: iree-compile dies of SIGFPE as it summarises the dispatch
  - case: sum_over_an_empty_dim
    versions: {iree-base-compiler: ">=3.0,<3.2"}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: iree-compile dies of SIGSEGV as it computes tile sizes
  - case: unranked_is_refused
    versions: {iree-base-compiler: ">=3.0,<3.12"}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: iree-compile dies of SIGSEGV in the verifier of hal.tensor.import
