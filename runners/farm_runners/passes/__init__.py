"""Built-in pass tools. Each module has one step: apply(ir, pipeline, output, show_ir=False)."""
