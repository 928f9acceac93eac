"""Kernels, and the maximum mean discrepancy that they define."""
