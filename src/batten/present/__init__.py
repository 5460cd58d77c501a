"""What people read: tables, equations, plots and the report."""
