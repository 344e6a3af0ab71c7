"""The CustomResourceDefinitions of Ferrule's own kinds, made from the types that decode them."""
