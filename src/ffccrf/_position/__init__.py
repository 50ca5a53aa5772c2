"""The one stage that answers which columns say where a row is, and which rows lie nearby."""
