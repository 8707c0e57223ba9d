# A compiler and a runtime that are two commands. These are IREE's, and yours go in their place.
#   farm run suites --config examples/commands/farm.yaml --also by-commands
targets:
  by-commands:
    accepts: stablehlo
    compile:
      - iree-compile
      - "{program}"
      - --iree-hal-target-device=local
      - --iree-hal-local-target-device-backends=vmvx
      - -o
      - "{module}"
    run: [./run-module, "{module}", "{entry}", "{inputs}", "{outputs}"]
