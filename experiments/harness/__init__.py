"""What the experiments share: data, protocols, methods and reports."""
