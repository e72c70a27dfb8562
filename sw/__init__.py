"""The software side: integer graph, golden model, training, data and host protocol."""
