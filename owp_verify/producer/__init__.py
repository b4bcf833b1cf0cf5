"""Making bundles. Verifying imports nothing from here."""
