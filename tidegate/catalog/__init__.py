"""What DataHub says about tables: schemas, lineage and usage. Nothing here connects."""
