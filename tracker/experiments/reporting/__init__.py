"""An experiment's outcomes as tables, figures and one page."""
