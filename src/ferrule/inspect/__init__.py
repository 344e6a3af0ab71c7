"""Questions answered from the model that programs Envoy. Ask them between commits."""
