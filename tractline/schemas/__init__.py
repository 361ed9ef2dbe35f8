"""Every table that Tractline stores, declared once. Schemas, checks and comments are derived from it."""
