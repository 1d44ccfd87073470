"""Trains a grid of runs on a Dask cluster."""
