"""What users configure about series and entities: rules, derived series and maintenance windows."""
