"""A kernel's fault is named by its kind and by the kind of its kernel."""

import pytest

from farm_runners.protocol import kernel_faults, signatures

pytestmark = pytest.mark.quick


def signature(kernel, fault="CUDA_ERROR_ILLEGAL_ADDRESS: kernel", kind="read out of bounds"):
    return signatures.of_error(f"RuntimeError: {kernel_faults.report(fault, kind, kernel)}", "")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("main_dispatch_0_scatter_16xi32_dispatch_tensor_store", "scatter"),
        ("forward_dispatch_12_matmul_like_Dx8x128_f16xf16xf32", "matmul_like"),
        ("main_dispatch_3_conv_2d_nhwc_hwcf_1x4x4x8x3x3x2_f32", "conv_2d_nhwc_hwcf"),
        ("main_dispatch_1_elementwise_D_i32", "elementwise"),
        ("main_dispatch_1_elementwise_f32", "elementwise"),
        ("main_dispatch_0_slow_memcpy", "slow_memcpy"),
        ("main_dispatch_7", "dispatch"),
        ("input_scatter_fusion_12", "input_scatter_fusion"),
        ("sort_0_1__3", "sort"),
        ("_ZN3cub3v2817DeviceScanKernel2IiEEvPi", "DeviceScanKernel2"),
        ("_Z4topkPfi", "topk"),
    ],
)
def test_sizes_types_and_numbers_do_not_count(name, kind):
    assert signature(name) == f"CUDA_ERROR_ILLEGAL_ADDRESS: read out of bounds in kernel {kind}"


def test_a_finding_of_the_sanitizer_has_no_status_of_the_drivers():
    found = signature("k", "sanitizer: kernel", "unwritten value in a branch")
    assert (
        found == kernel_faults.as_a_card_gives(found) == "unwritten value in a branch in kernel k"
    )
