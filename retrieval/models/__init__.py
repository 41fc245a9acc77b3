"""Bi-encoders and cross-encoders on a runtime that needs no torch."""

import os

# Unless this is set before it loads, ONNX Runtime stores a device id and uploads usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
