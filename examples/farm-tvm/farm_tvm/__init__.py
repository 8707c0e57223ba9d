"""Apache TVM as a target of compiler-farm."""
