"""PCA, k-means and product quantisation."""
