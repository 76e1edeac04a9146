"""The report and the dashboard, built from the database alone and without torch."""
