import sys

from onnx_parity.cli.main import main

sys.exit(main())
