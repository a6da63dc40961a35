"""OpenTelemetry traces as a source of rows."""
