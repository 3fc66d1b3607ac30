"""Exemplar classifiers as image features: SLEM in closed form, and the exemplar SVM."""
