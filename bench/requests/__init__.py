"""What one request costs Envoy, under Ferrule's configuration and under others."""
