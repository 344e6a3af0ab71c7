"""From the model to Envoy's protobuf messages."""
