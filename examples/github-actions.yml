# Copy this to .github/workflows/parity.yml. It expects a clone of onnx-parity in tools/onnx-parity,
# as a submodule, and your suite in parity.toml.
name: ONNX parity
on: pull_request
permissions:
  contents: read
jobs:
  parity:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install ./tools/onnx-parity
      - run: >
          onnx-parity run parity.toml
          --html out/report.html --junit out/junit.xml --markdown out/summary.md
      - if: always()
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: parity-report
          path: out
