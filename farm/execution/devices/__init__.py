"""GPUs and Vulkan devices: finding, leasing, watching and using them."""
