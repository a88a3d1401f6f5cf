"""The real core among random clients and faulty ports. A seed decides everything."""
