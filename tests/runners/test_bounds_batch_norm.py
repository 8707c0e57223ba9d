"""A batch's variance may be taken by the formula that cancels, and must still be a variance."""

SOURCE = """func.func @main(%x: tensor<2x2xf32>, %one: tensor<2xf32>)
    -> (tensor<2x2xf32>, tensor<2xf32>) {
  %r:3 = "stablehlo.batch_norm_training"(%x, %one, %one) <{epsilon = 0.25 : f32, feature_index = 0}>
    : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)
    -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)
  return %r#0, %r#2 : tensor<2x2xf32>, tensor<2xf32>
}"""


def test_a_variance_near_zero_passes_and_a_wrong_epsilon_does_not(project):
    project.tool("spoil", 'sed "s/= 0.25/= 0.26/" "$1" > "$3"')
    inputs = ["2x2xf32=7.1333976 7.1333976 20.1 20.7", "2xf32=1"]
    case = {"frontend": "stablehlo", "source": SOURCE, "inputs": inputs, "targets": ["iree-cpu"]}
    project.suite(
        case | {"name": "right"}, case | {"name": "wrong", "passes": [{"tool": "./spoil"}]}
    )
    run = project.run()
    assert (run["right"]["status"], run["wrong"]["status"]) == ("pass", "mismatch")
