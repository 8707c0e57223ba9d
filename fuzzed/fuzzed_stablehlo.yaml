description: Faults that `farm fuzz` found in IREE 3.14.0 and in the XLA of jax 0.10.2, on x86-64
defaults:
  frontend: stablehlo
  targets: [iree-cpu]
cases:
  - name: scatter_of_one_window
    source: |
      func.func @main(%arg0: tensor<2x2x2xi32>, %arg1: tensor<2x2x2xi32>, %arg2: tensor<2xi32>) -> tensor<2x2x2xi32> {
        %0 = "stablehlo.scatter"(%arg1, %arg2, %arg0) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1, 2], scatter_dims_to_operand_dims = [1, 2]>, unique_indices = false}> ({
        ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
          %1 = stablehlo.add %arg3, %arg4 : tensor<i32>
          stablehlo.return %1 : tensor<i32>
        }) : (tensor<2x2x2xi32>, tensor<2xi32>, tensor<2x2x2xi32>) -> tensor<2x2x2xi32>
        return %0 : tensor<2x2x2xi32>
      }
    inputs:
      - 2x2x2xi32=1 0 1 0 1 1 1 1
      - 2x2x2xi32=1 1 1 0 0 0 0 0
      - 2xi32=0

  - name: scatter_with_a_window_before_its_batch
    source: |
      func.func @main(%arg0: tensor<5x2x1xi32>, %arg1: tensor<5x2x5x2xi32>, %arg2: tensor<5x5xi32>) -> tensor<5x5xi32> {
        %0 = "stablehlo.scatter"(%arg2, %arg0, %arg1) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>, unique_indices = false}> ({
        ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
          %1 = stablehlo.add %arg3, %arg4 : tensor<i32>
          stablehlo.return %1 : tensor<i32>
        }) : (tensor<5x5xi32>, tensor<5x2x1xi32>, tensor<5x2x5x2xi32>) -> tensor<5x5xi32>
        return %0 : tensor<5x5xi32>
      }
    inputs:
      - 5x2x1xi32=3 0 2 3 0 1 0 0 2 1
      - 5x2x5x2xi32=-4 0 -4 2 4 -1 3 4 -1 -3 -1 4 4 4 -1 -4 -4 -4 1 -2 4 -4 2 0 0 -4 -1 -2 0 -3 3 3 4 -4 4 2 0 -1 -1 4 4 -2 0 -1 0 -1 -3 -4 -4 0 -4 0 -1 4 2 -1 3 4 3 4 4 3 -4 -3 3 -2 -3 4 2 1 1 2 0 3 -2 4 4 3 2 -2 1 -4 4 -2 -3 -2 -3 3 0 -3 -4 4 0 0 0 -1 -3 -2 -3 1
      - 5x5xi32=-2 1 1 1 1 -2 0 0 0 0 -4 -3 -3 -3 -3 -3 7 7 7 7 -4 0 0 0 0

  - name: scatter_of_part_of_a_row
    source: |
      func.func @main(%arg0: tensor<2x2xi32>, %arg1: tensor<2x2x2x2x1xi32>, %arg2: tensor<1x2x4x1xi32>) -> tensor<1x2x4x1xi32> {
        %0 = "stablehlo.scatter"(%arg2, %arg0, %arg1) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2, 3, 4], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>, unique_indices = false}> ({
        ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
          %1 = stablehlo.add %arg3, %arg4 : tensor<i32>
          stablehlo.return %1 : tensor<i32>
        }) : (tensor<1x2x4x1xi32>, tensor<2x2xi32>, tensor<2x2x2x2x1xi32>) -> tensor<1x2x4x1xi32>
        return %0 : tensor<1x2x4x1xi32>
      }
    inputs:
      - 2x2xi32=0
      - 2x2x2x2x1xi32=4 -1 4 -1 -1 -1 0 4 3 0 -1 -3 1 -1 -3 4
      - 1x2x4x1xi32=0

  - name: scatter_of_nothing
    source: |
      func.func @main(%arg0: tensor<2xi32>, %arg1: tensor<1x0x2xi32>, %arg2: tensor<0x2xi32>) -> tensor<2xi32> {
        %0 = "stablehlo.scatter"(%arg0, %arg1, %arg2) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = false}> ({
        ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
          %1 = stablehlo.add %arg3, %arg4 : tensor<i32>
          stablehlo.return %1 : tensor<i32>
        }) : (tensor<2xi32>, tensor<1x0x2xi32>, tensor<0x2xi32>) -> tensor<2xi32>
        return %0 : tensor<2xi32>
      }
    inputs:
      - 2xi32=1 -1
      - 1x0x2xi32=0
      - 0x2xi32=0

  - name: scatter_of_unsigned
    source: |
      func.func @main(%arg0: tensor<2x1x2x2xf32>, %arg1: tensor<2x2xf32>) -> tensor<2x2xf32> {
        %c = stablehlo.constant dense<0> : tensor<ui32>
        %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<ui32>) -> tensor<2x1x1xui32>
        %1 = "stablehlo.scatter"(%arg1, %0, %arg0) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2, 3], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>, unique_indices = false}> ({
        ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
          %2 = stablehlo.add %arg2, %arg3 : tensor<f32>
          stablehlo.return %2 : tensor<f32>
        }) : (tensor<2x2xf32>, tensor<2x1x1xui32>, tensor<2x1x2x2xf32>) -> tensor<2x2xf32>
        return %1 : tensor<2x2xf32>
      }
    inputs:
      - 2x1x2x2xf32=0 -4 0 -1 4 -3 -2 -1
      - 2x2xf32=0 1 0 1

  - name: scatter_past_a_row
    source: |
      func.func @main(%arg0: tensor<5x1xi32>, %arg1: tensor<5xf32>, %arg2: tensor<5x2xf32>) -> tensor<5x2xf32> {
        %0 = "stablehlo.scatter"(%arg2, %arg0, %arg1) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>, unique_indices = false}> ({
        ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
          %1 = stablehlo.add %arg3, %arg4 : tensor<f32>
          stablehlo.return %1 : tensor<f32>
        }) : (tensor<5x2xf32>, tensor<5x1xi32>, tensor<5xf32>) -> tensor<5x2xf32>
        return %0 : tensor<5x2xf32>
      }
    inputs:
      - 5x1xi32=3 3 3 3 0
      - 5xf32=-0.5 -1.5 -1.5 3 -1
      - 5x2xf32=1.359375 0 -1.484375 1.484375 1.1630859 -1.1630859 1.1630859 0 -1.359375 0

  - name: sum_of_booleans
    source: |
      func.func @main(%arg0: tensor<2x2xi1>) -> tensor<2x2xi1> {
        %0 = stablehlo.add %arg0, %arg0 : tensor<2x2xi1>
        return %0 : tensor<2x2xi1>
      }
    inputs:
      - 2x2xi1=0 1 0 0

  - name: arctangent_in_f64
    source: |
      func.func @main(%arg0: tensor<2x2xf64>, %arg1: tensor<2x2xf64>) -> tensor<2x2xf64> {
        %0 = stablehlo.atan2 %arg0, %arg1 : tensor<2x2xf64>
        return %0 : tensor<2x2xf64>
      }
    inputs:
      - 2x2xf64=-2 -4 -3 -1
      - 2x2xf64=1.5 2.5 3 2.5

  - name: update_of_a_shared_operand
    source: |
      func.func @main(%arg0: tensor<i32>, %arg1: tensor<2x2xi32>, %arg2: tensor<2x1xi32>, %arg3: tensor<2x2xi32>, %arg4: tensor<i32>, %arg5: tensor<i32>) -> (tensor<2x2xi32>, tensor<2x2xi32>) {
        %c = stablehlo.constant dense<0> : tensor<i32>
        %0 = stablehlo.dynamic_update_slice %arg1, %arg2, %arg0, %c : (tensor<2x2xi32>, tensor<2x1xi32>, tensor<i32>, tensor<i32>) -> tensor<2x2xi32>
        %1 = stablehlo.dynamic_update_slice %arg3, %arg1, %arg4, %arg5 : (tensor<2x2xi32>, tensor<2x2xi32>, tensor<i32>, tensor<i32>) -> tensor<2x2xi32>
        return %0, %1 : tensor<2x2xi32>, tensor<2x2xi32>
      }
    inputs:
      - i32=0
      - 2x2xi32=1 1 1 16
      - 2x1xi32=4 2
      - 2x2xi32=1 1 1 64
      - i32=0
      - i32=0

  - name: product_over_nothing
    source: |
      func.func @main(%arg0: tensor<0x2xi32>, %arg1: tensor<2x0x2xi32>) -> tensor<2xi32> {
        %0 = stablehlo.dot_general %arg1, %arg0, contracting_dims = [1, 0] x [0, 1] : (tensor<2x0x2xi32>, tensor<0x2xi32>) -> tensor<2xi32>
        return %0 : tensor<2xi32>
      }
    inputs:
      - 0x2xi32=0
      - 2x0x2xi32=0

  - name: pad_of_complex128
    source: |
      func.func @main(%arg0: tensor<2xcomplex<f64>>, %arg1: tensor<complex<f64>>) -> tensor<4xcomplex<f64>> {
        %0 = stablehlo.pad %arg0, %arg1, low = [0], high = [0], interior = [2] : (tensor<2xcomplex<f64>>, tensor<complex<f64>>) -> tensor<4xcomplex<f64>>
        return %0 : tensor<4xcomplex<f64>>
      }
    inputs:
      - 2xcomplex128=1+3j 3+3j
      - complex128=-1j

  - name: finiteness_in_f8
    source: |
      func.func @main(%arg0: tensor<2x1xf8E5M2FNUZ>) -> tensor<2x1xi1> {
        %0 = stablehlo.is_finite %arg0 : (tensor<2x1xf8E5M2FNUZ>) -> tensor<2x1xi1>
        return %0 : tensor<2x1xi1>
      }
    inputs:
      - 2x1xf8E5M2FNUZ=-2 4

  - name: grouped_convolution_of_unsigned
    source: |
      func.func @main(%arg0: tensor<2x3x3xui32>) -> tensor<2x9x3xui32> {
        %c = stablehlo.constant dense<[[[2, 1, 2, 3, 4, 1, 3, 1, 2]]]> : tensor<1x1x9xui32>
        %0 = stablehlo.convolution(%arg0, %c) dim_numbers = [b, f, 0]x[0, i, o]->[b, f, 0], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 3 : i64} : (tensor<2x3x3xui32>, tensor<1x1x9xui32>) -> tensor<2x9x3xui32>
        return %0 : tensor<2x9x3xui32>
      }
    inputs:
      - 2x3x3xui32=14 4 10 25 3 24 25 5 25 12 8 12 14 11 16 16 11 21

  - name: grouped_convolution_into_f32
    source: |
      func.func @main(%arg0: tensor<1x1x5xbf16>, %arg1: tensor<2x5x1xbf16>) -> tensor<2x5x1xf32> {
        %0 = stablehlo.convolution(%arg1, %arg0) dim_numbers = [b, f, 0]x[0, i, o]->[b, f, 0], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [false]} {batch_group_count = 1 : i64, feature_group_count = 5 : i64} : (tensor<2x5x1xbf16>, tensor<1x1x5xbf16>) -> tensor<2x5x1xf32>
        return %0 : tensor<2x5x1xf32>
      }
    inputs:
      - 1x1x5xbf16=0.5 -4 -2.5 -2 -3
      - 2x5x1xbf16=2.5 -7 -4.5 2.5 -0.5 -8 2 -5 4 -7.5

  - name: loop_beside_another_result
    source: |
      func.func @main(%arg0: tensor<2x2xf32>, %arg1: tensor<2x2xf32>, %arg2: tensor<i32>) -> (tensor<2x2xf32>, tensor<i32>, tensor<i1>) {
        %0 = stablehlo.subtract %arg0, %arg1 : tensor<2x2xf32>
        %c = stablehlo.constant dense<0> : tensor<i32>
        %1 = stablehlo.compare LT, %c, %arg2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        %2:2 = stablehlo.while(%iterArg = %c, %iterArg_0 = %1) : tensor<i32>, tensor<i1>
        cond {
          stablehlo.return %iterArg_0 : tensor<i1>
        } do {
          %c_1 = stablehlo.constant dense<1> : tensor<i32>
          %3 = stablehlo.add %iterArg, %c_1 : tensor<i32>
          %4 = stablehlo.compare LT, %3, %arg2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %3, %4 : tensor<i32>, tensor<i1>
        }
        return %0, %2#0, %2#1 : tensor<2x2xf32>, tensor<i32>, tensor<i1>
      }
    inputs:
      - 2x2xf32=-3.5 -2.5 -0.5 -1.5
      - 2x2xf32=3 2 4 -2
      - i32=3

  - name: loop_from_a_constant
    source: |
      func.func @main(%arg0: tensor<i32>, %arg1: tensor<1x2x1xf32>) -> tensor<1x2x1xf32> {
        %cst = stablehlo.constant dense<[[[5.000000e+00], [6.000000e+00]]]> : tensor<1x2x1xf32>
        %c = stablehlo.constant dense<0> : tensor<i32>
        %0:2 = stablehlo.while(%iterArg = %c, %iterArg_0 = %cst) : tensor<i32>, tensor<1x2x1xf32>
        cond {
          %1 = stablehlo.compare LT, %iterArg, %arg0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %1 : tensor<i1>
        } do {
          %c_1 = stablehlo.constant dense<1> : tensor<i32>
          %1 = stablehlo.add %iterArg, %c_1 : tensor<i32>
          stablehlo.return %1, %arg1 : tensor<i32>, tensor<1x2x1xf32>
        }
        return %0#1 : tensor<1x2x1xf32>
      }
    inputs:
      - i32=0
      - 1x2x1xf32=0 4

  - name: nested_loops_with_a_shared_bound
    source: |
      func.func @main(%arg0: tensor<i32>, %arg1: tensor<i32>, %arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<i32>, %arg5: tensor<i32>) -> tensor<i32> {
        %0 = stablehlo.remainder %arg5, %arg0 : tensor<i32>
        %1:2 = stablehlo.while(%iterArg = %arg1, %iterArg_0 = %0) : tensor<i32>, tensor<i32>
        cond {
          %2 = stablehlo.compare LT, %iterArg, %arg2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %2 : tensor<i1>
        } do {
          %2 = stablehlo.compare LT, %arg3, %0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          %3:3 = stablehlo.while(%iterArg_1 = %arg3, %iterArg_2 = %iterArg_0, %iterArg_3 = %2) : tensor<i32>, tensor<i32>, tensor<i1>
          cond {
            stablehlo.return %iterArg_3 : tensor<i1>
          } do {
            %5 = stablehlo.xor %iterArg_2, %arg4 : tensor<i32>
            %c_4 = stablehlo.constant dense<1> : tensor<i32>
            %6 = stablehlo.add %iterArg_1, %c_4 : tensor<i32>
            %7 = stablehlo.compare LT, %6, %0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %6, %5, %7 : tensor<i32>, tensor<i32>, tensor<i1>
          }
          %c = stablehlo.constant dense<1> : tensor<i32>
          %4 = stablehlo.add %iterArg, %c : tensor<i32>
          stablehlo.return %4, %3#1 : tensor<i32>, tensor<i32>
        }
        return %1#0 : tensor<i32>
      }
    inputs:
      - i32=4
      - i32=1
      - i32=2
      - i32=1
      - i32=-5
      - i32=1

  - name: branch_with_an_unready_result
    source: |
      func.func @main(%arg0: tensor<i32>, %arg1: tensor<2x2x2x2xi32>, %arg2: tensor<2x2x2x2xi32>, %arg3: tensor<2x2x2x2xi32>, %arg4: tensor<2x2x2x2xi32>) -> (tensor<2x2x2x2xi32>, tensor<2x2x2x2xi32>) {
        %0 = stablehlo.or %arg1, %arg3 : tensor<2x2x2x2xi32>
        %1 = "stablehlo.case"(%arg0) ({
          stablehlo.return %0 : tensor<2x2x2x2xi32>
        }, {
          %3 = stablehlo.multiply %0, %arg4 : tensor<2x2x2x2xi32>
          stablehlo.return %3 : tensor<2x2x2x2xi32>
        }) : (tensor<i32>) -> tensor<2x2x2x2xi32>
        %2 = stablehlo.xor %arg2, %1 : tensor<2x2x2x2xi32>
        return %0, %2 : tensor<2x2x2x2xi32>, tensor<2x2x2x2xi32>
      }
    inputs:
      - i32=0
      - 2x2x2x2xi32=-2 -2 -2 -2 -4 -3 -4 -3 2 -2 2 -2 -3 2 -3 -1
      - 2x2x2x2xi32=3 2 2 0 0 0 0 0 0 3 0 3 0 0 0 0
      - 2x2x2x2xi32=4 0 4 0 1 -4 1 -4 4 0 4 0 1 -4 1 -4
      - 2x2x2x2xi32=1

  - name: sort_of_unsigned_in_a_loop
    source: |
      func.func @main(%arg0: tensor<i32>, %arg1: tensor<i32>, %arg2: tensor<2xui32>, %arg3: tensor<2xi32>) -> tensor<i32> {
        %0:2 = stablehlo.while(%iterArg = %arg0, %iterArg_0 = %arg2) : tensor<i32>, tensor<2xui32>
        cond {
          %1 = stablehlo.compare LT, %iterArg, %arg1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %1 : tensor<i1>
        } do {
          %1:2 = "stablehlo.sort"(%iterArg_0, %arg3) <{dimension = 0 : i64, is_stable = true}> ({
          ^bb0(%arg4: tensor<ui32>, %arg5: tensor<ui32>, %arg6: tensor<i32>, %arg7: tensor<i32>):
            %3 = stablehlo.compare GT, %arg4, %arg5, UNSIGNED : (tensor<ui32>, tensor<ui32>) -> tensor<i1>
            stablehlo.return %3 : tensor<i1>
          }) : (tensor<2xui32>, tensor<2xi32>) -> (tensor<2xui32>, tensor<2xi32>)
          %c = stablehlo.constant dense<1> : tensor<i32>
          %2 = stablehlo.add %iterArg, %c : tensor<i32>
          stablehlo.return %2, %1#0 : tensor<i32>, tensor<2xui32>
        }
        return %0#0 : tensor<i32>
      }
    inputs:
      - i32=0
      - i32=0
      - 2xui32=0 1
      - 2xi32=1

  - name: window_with_a_remainder
    source: |
      func.func @main(%arg0: tensor<2x2xi32>) -> tensor<1x2xi32> {
        %c = stablehlo.constant dense<0> : tensor<i32>
        %0 = "stablehlo.reduce_window"(%arg0, %c) <{base_dilations = array<i64: 1, 1>, padding = dense<[[1, 1], [0, 1]]> : tensor<2x2xi64>, window_dilations = array<i64: 1, 1>, window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 3, 1>}> ({
        ^bb0(%arg1: tensor<i32>, %arg2: tensor<i32>):
          %1 = stablehlo.add %arg1, %arg2 : tensor<i32>
          stablehlo.return %1 : tensor<i32>
        }) : (tensor<2x2xi32>, tensor<i32>) -> tensor<1x2xi32>
        return %0 : tensor<1x2xi32>
      }
    inputs:
      - 2x2xi32=0 0 0 -2

  - name: running_sum_of_unsigned
    source: |
      func.func @main(%arg0: tensor<3x3x1xui32>) -> tensor<3x3x1xui32> {
        %c = stablehlo.constant dense<0> : tensor<ui32>
        %0 = "stablehlo.reduce_window"(%arg0, %c) <{base_dilations = array<i64: 1, 1, 1>, padding = dense<[[0, 2], [0, 0], [0, 0]]> : tensor<3x2xi64>, window_dilations = array<i64: 1, 1, 1>, window_dimensions = array<i64: 3, 1, 1>, window_strides = array<i64: 1, 1, 1>}> ({
        ^bb0(%arg1: tensor<ui32>, %arg2: tensor<ui32>):
          %1 = stablehlo.add %arg1, %arg2 : tensor<ui32>
          stablehlo.return %1 : tensor<ui32>
        }) : (tensor<3x3x1xui32>, tensor<ui32>) -> tensor<3x3x1xui32>
        return %0 : tensor<3x3x1xui32>
      }
    inputs:
      - 3x3x1xui32=0

  - name: padding_by_a_complex_constant
    source: |
      func.func @main(%arg0: tensor<2x2x2x2xcomplex<f32>>) -> tensor<4x2x2x3xcomplex<f32>> {
        %cst = stablehlo.constant dense<(0.000000e+00,0.000000e+00)> : tensor<complex<f32>>
        %0 = "stablehlo.reduce_window"(%arg0, %cst) <{base_dilations = array<i64: 1, 1, 1, 1>, padding = dense<[[1, 1], [0, 0], [0, 0], [1, 0]]> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_dimensions = array<i64: 1, 1, 1, 1>, window_strides = array<i64: 1, 1, 1, 1>}> ({
        ^bb0(%arg1: tensor<complex<f32>>, %arg2: tensor<complex<f32>>):
          %1 = stablehlo.add %arg1, %arg2 : tensor<complex<f32>>
          stablehlo.return %1 : tensor<complex<f32>>
        }) : (tensor<2x2x2x2xcomplex<f32>>, tensor<complex<f32>>) -> tensor<4x2x2x3xcomplex<f32>>
        return %0 : tensor<4x2x2x3xcomplex<f32>>
      }
    inputs:
      - 2x2x2x2xcomplex64=3-3j 2-2j 1+2j -4-4j -1-1j -4-4j -3-3j 2+0j -3+2j 1+0j 4+0j -1+0j -4+4j -3+3j 4+1j 2-2j

  - name: one_four_bit_integer
    source: |
      func.func @main(%arg0: tensor<i4>) -> tensor<i1> {
        %c = stablehlo.constant dense<2> : tensor<i4>
        %0 = stablehlo.compare LT, %arg0, %c, SIGNED : (tensor<i4>, tensor<i4>) -> tensor<i1>
        return %0 : tensor<i1>
      }
    inputs:
      - i4=0

  - name: top_k_of_equals
    source: |
      func.func @main(%arg0: tensor<2x2xi32>) -> (tensor<2x2xi32>, tensor<2x2xi32>) {
        %values, %indices = chlo.top_k(%arg0, k = 2) : tensor<2x2xi32> -> (tensor<2x2xi32>, tensor<2x2xi32>)
        return %values, %indices : tensor<2x2xi32>, tensor<2x2xi32>
      }
    inputs:
      - 2x2xi32=5 5 5 6

  - name: power_of_a_negative_number
    source: |
      func.func @main(%arg0: tensor<2xf32>, %arg1: tensor<2xf32>) -> tensor<2xf32> {
        %0 = stablehlo.power %arg0, %arg1 : tensor<2xf32>
        return %0 : tensor<2xf32>
      }
    inputs:
      - 2xf32=-2.5 -1
      - 2xf32=2

  - name: product_of_halves
    targets: [iree-vmvx]
    source: |
      func.func @main(%arg0: tensor<2x2xbf16>, %arg1: tensor<2x2xbf16>) -> tensor<2x2xbf16> {
        %0 = stablehlo.multiply %arg1, %arg0 : tensor<2x2xbf16>
        return %0 : tensor<2x2xbf16>
      }
    inputs:
      - 2x2xbf16=-3 0 -2 2
      - 2x2xbf16=4 -2 4 0

  - name: imaginary_part
    targets: [iree-vmvx]
    source: |
      func.func @main(%arg0: tensor<2xcomplex<f32>>) -> tensor<2xf32> {
        %0 = stablehlo.imag %arg0 : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
        return %0 : tensor<2xf32>
      }
    inputs:
      - 2xcomplex64=4+2j -1+3j

  - name: finiteness_of_nan
    targets: [iree-vmvx]
    source: |
      func.func @main(%arg0: tensor<2x5xf32>) -> tensor<2x5xi1> {
        %0 = stablehlo.is_finite %arg0 : (tensor<2x5xf32>) -> tensor<2x5xi1>
        return %0 : tensor<2x5xi1>
      }
    inputs:
      - 2x5xf32=4 3 2 -1 nan -4 -4 -4 -1 3

  - name: total_order_of_halves
    targets: [iree-vmvx]
    source: |
      func.func @main(%arg0: tensor<2x2xf16>, %arg1: tensor<2x2xf16>) -> tensor<2x2xi1> {
        %0 = stablehlo.compare GE, %arg0, %arg1, TOTALORDER : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xi1>
        return %0 : tensor<2x2xi1>
      }
    inputs:
      - 2x2xf16=-1 -3 -4 -3
      - 2x2xf16=-3.5

  - name: logical_shift_of_a_byte
    targets: [iree-vmvx]
    source: |
      func.func @main(%arg0: tensor<2xi8>, %arg1: tensor<2xi8>) -> tensor<2xi8> {
        %0 = stablehlo.shift_right_logical %arg0, %arg1 : tensor<2xi8>
        return %0 : tensor<2xi8>
      }
    inputs:
      - 2xi8=-1 2
      - 2xi8=3 1

  - name: comparison_in_f8
    targets: [iree-cuda]
    source: |
      func.func @main(%arg0: tensor<f8E5M2FNUZ>, %arg1: tensor<f8E5M2FNUZ>) -> tensor<i1> {
        %0 = stablehlo.compare GT, %arg0, %arg1, FLOAT : (tensor<f8E5M2FNUZ>, tensor<f8E5M2FNUZ>) -> tensor<i1>
        return %0 : tensor<i1>
      }
    inputs:
      - f8E5M2FNUZ=-3
      - f8E5M2FNUZ=3

  - name: conversion_to_f8
    targets: [iree-cuda]
    source: |
      func.func @main(%arg0: tensor<2x2xf32>) -> tensor<2x2xf8E4M3FN> {
        %0 = stablehlo.convert %arg0 : (tensor<2x2xf32>) -> tensor<2x2xf8E4M3FN>
        return %0 : tensor<2x2xf8E4M3FN>
      }
    inputs:
      - 2x2xf32=1 2 -2 0

  - name: sum_of_a_selection
    targets: [iree-cuda]
    source: |
      func.func @main(%arg0: tensor<32x2x2xf32>, %arg1: tensor<32x2x2xf32>, %arg2: tensor<32x2x2xf32>, %arg3: tensor<32x2xf32>) -> tensor<f32> {
        %0 = stablehlo.broadcast_in_dim %arg3, dims = [0, 2] : (tensor<32x2xf32>) -> tensor<32x2x2xf32>
        %1 = stablehlo.compare GT, %arg0, %0, FLOAT : (tensor<32x2x2xf32>, tensor<32x2x2xf32>) -> tensor<32x2x2xi1>
        %2 = stablehlo.select %1, %arg1, %arg2 : tensor<32x2x2xi1>, tensor<32x2x2xf32>
        %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
        %3 = stablehlo.reduce(%2 init: %cst) applies stablehlo.add across dimensions = [0, 1, 2] : (tensor<32x2x2xf32>, tensor<f32>) -> tensor<f32>
        return %3 : tensor<f32>
      }
    inputs:
      - 32x2x2xf32=1 1 3 -2 -1 4 -4 1 -1 3 -2 1 -3 1 -1 -2 -4 -4 1 1 -1 4 1 0 4 1 1 -4 -1 4 1 2 1 1 -2 4 4 3 -1 -3 0 1 1 1 3 0 1 1 -3 1 1 2 3 1 3 -1 1 4 -4 1 1 0 4 3 1 3 0 1 1 4 -4 0 1 -2 0 -1 -3 1 1 3 1 1 0 3 4 -3 -3 -4 1 1 -1 -4 -3 -4 0 0 1 -2 0 1 2 -3 1 1 -2 4 -2 -2 1 1 1 2 1 -2 1 1 -2 -1 4 3 -1 0 1 -2 -1 0 -3 3
      - 32x2x2xf32=3 -3 -1 -1 4 -2 -4 4 -1 -2 0 1 3 3 -2 -1 -3 1 -1 1 1 -3 3 1 4 -2 -4 1 1 -3 -4 -1 1 1 0 4 2 -4 1 1 2 -3 4 3 3 1 1 4 4 0 -3 3 3 1 3 -4 1 -4 -2 -4 1 -2 3 3 1 4 3 -3 -1 -4 1 1 -4 -4 3 -1 -1 1 -3 1 -4 -1 2 3 -3 2 -3 -3 1 2 2 1 -1 1 1 -2 1 1 4 1 0 -1 -2 1 1 2 -1 1 1 2 1 -3 1 1 0 -1 -2 1 -3 -3 -1 4 1 -2 1 4 2 -2
      - 32x2x2xf32=4 3 4 4 -1 2 -1 1 -4 2 1 1 1 2 1 0 -3 1 -1 1 -4 1 2 1 0 4 -2 1 1 -4 0 -4 1 1 -1 -4 1 -3 1 -2 -3 -2 4 1 -1 4 -1 1 4 1 4 1 2 -1 3 -2 3 1 -2 4 -1 1 4 1 0 0 3 -4 -4 1 2 -4 2 4 1 1 3 3 1 3 1 -2 1 -3 -4 0 1 4 4 1 1 -4 4 4 -3 1 -3 2 0 -2 1 4 -4 -3 4 1 2 1 -3 1 1 1 1 -2 0 1 1 -2 1 3 -3 1 1 0 4 -2 1 2
      - 32x2xf32=-3 -4 1 0 3 -2 1 -1 -2 1 3 0 2 1 -3 -1 0 1 -1 -2 4 1 -2 -4 1 1 -4 -3 2 -2 1 -2 0 -4 -2 1 0 1 -2 -3 -3 -1 1 1 3 -3 -4 4 1 3 0 0 1 -3 -4 2 -3 1 1 2 -1 1 -2 -2

  - name: leading_zeros_of_a_negative_constant
    targets: [xla-cpu]
    source: |
      func.func @main() -> tensor<2x3xi32> {
        %c = stablehlo.constant dense<[[2147483647, 2, -3], [1, 4, -2147483648]]> : tensor<2x3xi32>
        %0 = stablehlo.count_leading_zeros %c : tensor<2x3xi32>
        return %0 : tensor<2x3xi32>
      }

  - name: product_of_unsigned_bytes
    source: |
      func.func @main(%arg0: tensor<2xui8>, %arg1: tensor<2x2xui8>) -> tensor<2xui32> {
        %0 = stablehlo.dot_general %arg1, %arg0, contracting_dims = [0] x [0] : (tensor<2x2xui8>, tensor<2xui8>) -> tensor<2xui32>
        return %0 : tensor<2xui32>
      }
    inputs:
      - 2xui8=1 2
      - 2x2xui8=128 128 128 255

  - name: pad_of_a_transform
    source: |
      func.func @main(%arg0: tensor<2x9xcomplex<f32>>, %arg1: tensor<f32>) -> tensor<4x18xf32> {
        %0 = stablehlo.fft %arg0, type = IRFFT, length = [16] : (tensor<2x9xcomplex<f32>>) -> tensor<2x16xf32>
        %1 = stablehlo.pad %0, %arg1, low = [0, 0], high = [2, 2], interior = [0, 0] : (tensor<2x16xf32>, tensor<f32>) -> tensor<4x18xf32>
        return %1 : tensor<4x18xf32>
      }
    inputs:
      - 2x9xcomplex64=-3+0j -5-9j -9+1j -3-6j -2-5j 8-3j -5+3j 1+14j -13+0j 5+0j -4+4j -4+3j -7+8j 12-5j -18+14j -6+9j 5+7j 7+0j
      - f32=-1

  - name: broadcast_that_permutes
    source: |
      func.func @main(%arg0: tensor<3x3x2xf32>) -> tensor<3x2x3xf32> {
        %0 = stablehlo.broadcast_in_dim %arg0, dims = [2, 0, 1] : (tensor<3x3x2xf32>) -> tensor<3x2x3xf32>
        return %0 : tensor<3x2x3xf32>
      }
    inputs:
      - 3x3x2xf32=1.5 -3 0 -4 -0.5 4 0 -2 -3.5 -2 1 -3 3 1 1 2.5 1 2.5

  - name: negation_in_f4
    source: |
      func.func @main(%arg0: tensor<f4E2M1FN>) -> tensor<f4E2M1FN> {
        %0 = stablehlo.negate %arg0 : tensor<f4E2M1FN>
        return %0 : tensor<f4E2M1FN>
      }
    inputs:
      - f4E2M1FN=-3

  - name: update_at_an_odd_nibble
    source: |
      func.func @main(%arg0: tensor<1x1x2xi4>, %arg1: tensor<i32>, %arg2: tensor<i32>, %arg3: tensor<i32>, %arg4: tensor<2x2x16xi4>) -> tensor<2x2x16xi4> {
        %0 = stablehlo.dynamic_update_slice %arg4, %arg0, %arg1, %arg2, %arg3 : (tensor<2x2x16xi4>, tensor<1x1x2xi4>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x16xi4>
        return %0 : tensor<2x2x16xi4>
      }
    inputs:
      - 1x1x2xi4=0 3
      - i32=1
      - i32=-1
      - i32=3
      - 2x2x16xi4=1 1 -1 0 0 0 2 3 -8 2 2 3 0 -8 0 -1 0 -1 4 3 -1 -8 0 -1 1 0 4 -1 0 -1 0 0 3 1 3 1 2 0 -8 0 -8 3 0 -8 -1 3 0 2 0 2 3 1 -1 4 0 -8 2 2 3 -8 0 2 0 2

  - name: reverse_of_a_strided_slice
    source: |
      func.func @main(%arg0: tensor<2x3x2xf32>) -> tensor<2x1x1xf32> {
        %0 = stablehlo.slice %arg0 [0:2, 2:3, 0:2:3] : (tensor<2x3x2xf32>) -> tensor<2x1x1xf32>
        %1 = stablehlo.reverse %0, dims = [0, 2] : tensor<2x1x1xf32>
        return %1 : tensor<2x1x1xf32>
      }
    inputs:
      - 2x3x2xf32=-31 69 0 0 -14 -12 7 28 0 0 -11 -7

  - name: convolution_with_a_reversed_window
    source: |
      func.func @main(%arg0: tensor<2x2x2xf32>) -> tensor<2x2x1xf32> {
        %0 = stablehlo.convolution(%arg0, %arg0) dim_numbers = [b, 0, f]x[o, i, 0]->[b, f, 0], window = {stride = [1], pad = [[0, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x2x2xf32>, tensor<2x2x2xf32>) -> tensor<2x2x1xf32>
        return %0 : tensor<2x2x1xf32>
      }
    inputs:
      - 2x2x2xf32=-3 -3 -14 3 -4 2 -9 2

  - name: transform_of_a_constant
    source: |
      func.func @main() -> tensor<2x8xf32> {
        %cst = stablehlo.constant dense<[[(-2.000000e+00,0.000000e+00), (-6.000000e+00,7.000000e+00), (-3.000000e+00,6.000000e+00), (-3.000000e+00,-0.000000e+00), (6.000000e+00,0.000000e+00)], [(-4.000000e+00,0.000000e+00), (-2.000000e+00,-4.000000e+00), (-6.000000e+00,2.000000e+00), (-0.000000e+00,4.000000e+00), (-1.000000e+01,0.000000e+00)]]> : tensor<2x5xcomplex<f32>>
        %0 = stablehlo.fft %cst, type = IRFFT, length = [8] : (tensor<2x5xcomplex<f32>>) -> tensor<2x8xf32>
        return %0 : tensor<2x8xf32>
      }

  - name: running_parity
    source: |
      func.func @main(%arg0: tensor<5x5x5xi1>) -> tensor<5x5x5xi1> {
        %c = stablehlo.constant dense<false> : tensor<i1>
        %0 = "stablehlo.reduce_window"(%arg0, %c) <{base_dilations = array<i64: 1, 1, 1>, padding = dense<[[4, 0], [0, 0], [0, 0]]> : tensor<3x2xi64>, window_dilations = array<i64: 1, 1, 1>, window_dimensions = array<i64: 5, 1, 1>, window_strides = array<i64: 1, 1, 1>}> ({
        ^bb0(%arg1: tensor<i1>, %arg2: tensor<i1>):
          %1 = stablehlo.xor %arg1, %arg2 : tensor<i1>
          stablehlo.return %1 : tensor<i1>
        }) : (tensor<5x5x5xi1>, tensor<i1>) -> tensor<5x5x5xi1>
        return %0 : tensor<5x5x5xi1>
      }
    inputs:
      - 5x5x5xi1=0 0 0 1 0 1 0 0 0 0 1 1 0 0 1 0 1 1 0 1 0 1 0 0 1 1 1 1 0 1 1 1 0 1 1 1 0 0 0 1 0 0 1 0 1 0 0 1 0 1 0 0 0 1 1 0 1 0 0 1 1 0 0 1 1 0 0 0 1 0 1 0 1 0 0 0 0 1 1 0 1 0 0 1 1 1 0 1 0 1 0 0 0 1 1 1 1 0 0 1 0 1 0 1 1 1 0 0 1 0 0 1 0 0 0 1 1 1 0 1 0 1 1 0 1

  - name: two_bitcasts
    targets: [xla-cpu]
    source: |
      func.func @main(%arg0: tensor<2x2x2x2xf32>) -> tensor<2x2x2x8xi8> {
        %0 = stablehlo.bitcast_convert %arg0 : (tensor<2x2x2x2xf32>) -> tensor<2x2x2xi64>
        %1 = stablehlo.bitcast_convert %0 : (tensor<2x2x2xi64>) -> tensor<2x2x2x8xi8>
        return %1 : tensor<2x2x2x8xi8>
      }
    inputs:
      - 2x2x2x2xf32=2 2 1 2 3 4 2 1 4 2 2 4 2 4 3 3

  - name: complex_constant_to_integer
    targets: [xla-cpu]
    source: |
      func.func @main() -> tensor<1x1x1x1xi32> {
        %cst = stablehlo.constant dense<(4.000000e+00,-1.000000e+00)> : tensor<1x1x1x1xcomplex<f32>>
        %0 = stablehlo.convert %cst : (tensor<1x1x1x1xcomplex<f32>>) -> tensor<1x1x1x1xi32>
        return %0 : tensor<1x1x1x1xi32>
      }

  - name: sum_of_boolean_constants
    targets: [xla-cpu]
    source: |
      func.func @main() -> tensor<i1> {
        %c = stablehlo.constant dense<true> : tensor<i1>
        %0 = stablehlo.add %c, %c : tensor<i1>
        return %0 : tensor<i1>
      }

known:
  - case: scatter_of_one_window
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: expected indices to be equal to batch rank
    reason: a valid scatter is lowered to one that does not verify
  - case: scatter_with_a_window_before_its_batch
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: mismatch in shape of indices and update value
    reason: the lowered scatter expects its batch first, and does not verify
  - case: scatter_of_part_of_a_row
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: must match original value
    reason: a window that is smaller than the operand does not verify
  - case: scatter_of_nothing
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGFPE
    reason: it divides by the size of an empty tensor
  - case: scatter_of_unsigned
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: integer return type must be signless
    reason: a constant keeps its unsigned type
  - case: scatter_past_a_row
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 8, max_abs: 6.0}
    reason: an update that is out of bounds lands in the next row
  - case: sum_of_booleans
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 2.0}
    reason: true plus true gives false
  - case: arctangent_in_f64
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: undefined symbol
    reason: the kernel calls a function that is not linked
  - case: update_of_a_shared_operand
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 1: wrong value$'
    within: {elements: 4, max_abs: 6.0}
    reason: an operand is updated in place before its other use
  - case: product_over_nothing
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGFPE
    reason: it divides by the size of an empty tensor
  - case: pad_of_complex128
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: but got 'i128'
    reason: the padding value is too wide for a fill
  - case: finiteness_in_f8
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 4, max_abs: 2.0}
    reason: no number of a type without infinities is finite
  - case: grouped_convolution_of_unsigned
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it folds a reshape of the weights
  - case: grouped_convolution_into_f32
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: expected collapsed type to be
    reason: the weights are given the result's dtype
  - case: loop_beside_another_result
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: execute
    match: ref is null
    reason: a result has no buffer
  - case: loop_from_a_constant
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: along control flow edge
    reason: a carried value's lifetime differs between trips
  - case: nested_loops_with_a_shared_bound
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it works out a buffer's lifetime
  - case: branch_with_an_unready_result
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: execute
    match: transient buffer has not been committed
    reason: a result's buffer is not ready when it is read
  - case: sort_of_unsigned_in_a_loop
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: failed to legalize unresolved materialization
    reason: a conversion of signedness is left behind
  - case: window_with_a_remainder
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: inferred input/output operand
    reason: a stride that leaves elements over does not verify
  - case: running_sum_of_unsigned
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: failed to legalize unresolved target materialization
    reason: a conversion of signedness is left behind
  - case: padding_by_a_complex_constant
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it makes a fill of the padding
  - case: one_four_bit_integer
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: failed to calculate total byte count
    reason: an odd count of 4-bit elements has no size
  - case: top_k_of_equals
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 1: wrong value$'
    within: {elements: 4, max_abs: 2.0}
    reason: of equal elements the last comes first, and not the first
  - case: power_of_a_negative_number
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 4, max_abs: 0.0, nonfinite: 2}
    reason: a whole power of a negative number is NaN
  - case: product_of_halves
    target: iree-vmvx
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: must be 32-bit float
    reason: 16-bit floats are held as integers
  - case: imaginary_part
    target: iree-vmvx
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: must be index or integer or floating-point
    reason: a load of a complex number does not verify
  - case: finiteness_of_nan
    target: iree-vmvx
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 2.0}
    reason: NaN counts as finite
  - case: total_order_of_halves
    target: iree-vmvx
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 8, max_abs: 2.0}
    reason: negative 16-bit floats are ordered backwards
  - case: logical_shift_of_a_byte
    target: iree-vmvx
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 64.0}
    reason: the sign is shifted in
  - case: comparison_in_f8
    target: iree-cuda
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: unrealized_conversion_cast
    reason: a cast is left that LLVM cannot take
  - case: conversion_to_f8
    target: iree-cuda
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: missing `LLVMTranslationDialectInterface`
    reason: the conversion reaches LLVM unlowered
  - case: sum_of_a_selection
    target: iree-cuda
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: failed to distribute
    reason: a fused reduction cannot be distributed over threads
  - case: leading_zeros_of_a_negative_constant
    target: xla-cpu
    versions: {jax: '>=0.10.2'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 4, max_abs: 64.0}
    reason: constant folding gives a negative count
  - case: product_of_unsigned_bytes
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 4, max_abs: 8589933056.0}
    reason: the bytes are extended as if signed
  - case: pad_of_a_transform
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: write affecting operations on global resources
    reason: the padding is written outside any workgroup
  - case: broadcast_that_permutes
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: are incompatible with return type
    reason: it becomes a transpose of the wrong shape
  - case: negation_in_f4
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it chooses a type to cast to
  - case: update_at_an_odd_nibble
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 6, max_abs: 6.0}
    reason: a 4-bit update starts at a whole byte
  - case: reverse_of_a_strided_slice
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: unrealized_conversion_cast
    reason: a cast is left that LLVM cannot take
  - case: convolution_with_a_reversed_window
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: inferred input/output operand
    reason: it is lowered to an operation whose shapes do not agree
  - case: transform_of_a_constant
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: initialization order invalid
    reason: constant evaluation reads a value that it has not made
  - case: running_parity
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: requires the same type for all operands
    reason: it is lowered to an operation whose types do not agree
  - case: two_bitcasts
    target: xla-cpu
    versions: {jax: '>=0.10.2'}
    status: error
    stage: compile
    match: hlo verifier
    reason: two casts are merged into one of the wrong shape
  - case: complex_constant_to_integer
    target: xla-cpu
    versions: {jax: '>=0.10.2'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it folds the conversion
  - case: sum_of_boolean_constants
    target: xla-cpu
    versions: {jax: '>=0.10.2'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 2.0}
    reason: constant folding gives false for true plus true
