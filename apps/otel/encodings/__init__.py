"""OTLP's two encodings. Each module reads a request into the same spans, and writes its own answers."""
