description: >
  A kernel reads gigabytes past its buffer, between two jobs that do not. Run in order (-j 1), the
  fault must cost its own job and leave the next unharmed.
defaults:
  frontend: mlir
  targets: [iree-cuda, iree-cpu]
  source: |
    #each = affine_map<(i) -> (i)>
    func.func @main(%table: tensor<64xi32>, %at: tensor<2xi32>) -> tensor<2xi32> {
      %none = tensor.empty() : tensor<2xi32>
      %found = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
          ins(%at : tensor<2xi32>) outs(%none : tensor<2xi32>) {
      ^bb0(%place: i32, %unused: i32):
        %index = arith.index_cast %place : i32 to index
        %value = tensor.extract %table[%index] : tensor<64xi32>
        linalg.yield %value : i32
      } -> tensor<2xi32>
      return %found : tensor<2xi32>
    }
  inputs: [{shape: [64], dtype: i32, start: 100}, 2xi32=1 63]
  reference: {outputs: [2xi32=101 163]}
cases:
  - name: before
  - name: wild_read
    inputs: [{shape: [64], dtype: i32, start: 100}, 2xi32=2000000000 -2000000000]
  - name: after
known:
  - case: wild_read
    status: crash
    stage: execute
    match: Xid|CUDA_ERROR|SIGSEGV
    reason: the program reads out of bounds on purpose
