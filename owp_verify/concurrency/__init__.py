"""Running work on other cores or machines. Results never depend on where it ran."""
