"""The resources and messages, as pydantic models: the source of validation, the CRDs and the reference."""
