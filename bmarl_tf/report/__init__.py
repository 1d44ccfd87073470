"""Run folders as tables, figures and a page. Nothing here loads TensorFlow."""
