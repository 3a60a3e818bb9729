"""The wire contracts, as pydantic records. Imports nothing else of factmill's."""
