"""The library: values, rules, clients and the store. It does not know Temporal."""
